"""Wagtail page types, as a site has them."""

from django.conf import settings
from django.db import models
from wagtail import blocks
from wagtail.fields import RichTextField, StreamField
from wagtail.models import Page


class Content(Page):
    introduction = models.TextField()
    body = StreamField([("heading", blocks.CharBlock()), ("text", blocks.RichTextBlock())])

    class Meta:
        abstract = True

    if settings.SETUP.get("own_urls"):

        def get_sitemap_urls(self, request=None):
            return [url | {"priority": 0.8} for url in super().get_sitemap_urls(request)]


class StandardPage(Content):
    pass


class BlogPage(Content):
    subtitle = models.CharField(max_length=255)


class RecipePage(Content):
    method = RichTextField()


class LocationPage(Content):
    address = models.TextField()
