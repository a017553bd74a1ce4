"""The other tools. They write to disk."""

from django.core.management import call_command

from . import models
from .comparing import write_djangos_pages
from .measuring import empty_folder, timed
from .sitemaps import chosen
from .verifying import folder, verify


def django_views(urls):
    return _measure(lambda: write_djangos_pages(chosen), urls)


def static_sitemaps(urls):
    from static_sitemaps.generator import SitemapGenerator

    return _measure(SitemapGenerator(verbosity=0).write, urls)


def icv(urls, model="Product", images=None):
    from icv_sitemaps.models import SitemapSection
    from icv_sitemaps.services.generation import generate_section
    from icv_sitemaps.services.sections import create_section

    call_command("migrate", "icv_sitemaps", verbosity=0, skip_checks=True)
    SitemapSection.objects.all().delete()
    section = create_section("products", model_class=getattr(models, model))
    return _measure(lambda: generate_section(section, force=True), urls, images=images)


def _measure(work, urls, **expected):
    empty_folder()
    figures = timed(work)
    verify(folder(), urls, **expected)
    return figures
