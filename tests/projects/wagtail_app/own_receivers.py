"""Receivers that a project may have of its own, with or without our app for Wagtail."""

from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver
from wagtail.models import Page, PageViewRestriction
from wagtail.signals import page_published, page_slug_changed, page_unpublished, post_page_move

from suave_sitemap_django.api import mark_changed


def mark_with_translations(pages):
    every = Page.objects.filter(translation_key__in=pages.values("translation_key"))
    mark_changed(*[(Page, key) for key in every.values_list("pk", flat=True)])


@receiver([page_published, page_unpublished])
def mark_page(instance, **kwargs):
    mark_with_translations(Page.objects.page(instance))


@receiver([page_slug_changed, post_page_move])
def mark_branch(instance, **kwargs):
    mark_with_translations(Page.objects.descendant_of(instance, inclusive=True))


@receiver([post_save, pre_delete], sender=PageViewRestriction)
def mark_restricted_branch(instance, raw=False, **kwargs):
    if not raw:  # as in loaddata
        mark_branch(Page.objects.get(pk=instance.page_id))
