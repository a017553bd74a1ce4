"""The pytest plugin of the tests inside the project. Their edits are real commits."""

import os

import django
import pytest

os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings.dev"
django.setup()


@pytest.fixture(autouse=True)
def _only_the_home_page(tmp_path):
    from django.contrib.auth.models import User
    from django.core.cache import cache
    from django.test import override_settings
    from wagtail.images.models import Image
    from wagtail.models import Page, Site

    from suave_sitemap_django.models import AttachedImage, AttachedVideo, Exclusion

    Site.objects.filter(is_default_site=False).delete()
    Page.objects.filter(depth__gt=1).exclude(pk=Site.objects.get().root_page_id).delete()
    for model in (Image, User, AttachedImage, AttachedVideo, Exclusion):
        model.objects.all().delete()
    cache.clear()
    with override_settings(MEDIA_ROOT=tmp_path):
        yield
