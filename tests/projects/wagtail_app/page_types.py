"""Added to the project's home/models.py: a page that has images in every kind of place."""

from django.db import models
from modelcluster.fields import ParentalKey
from wagtail.blocks import ListBlock, RichTextBlock
from wagtail.fields import RichTextField, StreamField
from wagtail.images.blocks import ImageBlock, ImageChooserBlock
from wagtail.models import Orderable, Page


class Article(Page):
    template = "home/home_page.html"

    cover = models.ForeignKey(
        "wagtailimages.Image", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    intro = RichTextField(blank=True)
    body = StreamField(
        [
            ("picture", ImageBlock()),
            ("row", ListBlock(ImageChooserBlock())),
            ("text", RichTextBlock()),
        ],
        blank=True,
    )


class Slide(Orderable):
    page = ParentalKey(Article, related_name="slides")
    image = models.ForeignKey("wagtailimages.Image", models.CASCADE, related_name="+")
