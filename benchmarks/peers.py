"""The other tools. They write to disk."""

import gzip

from django.contrib.sitemaps.views import sitemap
from django.core.management import call_command
from django.test import RequestFactory

from .measuring import OUT, empty_folder, timed
from .models import PicturedProduct, Product
from .sitemaps import SECTION, chosen
from .verifying import folder, verify


def django_views(urls):
    def work():
        for page in chosen[SECTION]().paginator.page_range:
            request = RequestFactory().get("/", {"p": page}, secure=True, SERVER_NAME="shop.test")
            xml = sitemap(request, chosen).render().content
            (OUT / f"{page}.xml.gz").write_bytes(gzip.compress(xml, 6))

    return _measure(work, urls)


def static_sitemaps(urls):
    from static_sitemaps.generator import SitemapGenerator

    return _measure(SitemapGenerator(verbosity=0).write, urls)


def icv(urls, images=None):
    from icv_sitemaps.models import SitemapSection
    from icv_sitemaps.services.generation import generate_section
    from icv_sitemaps.services.sections import create_section

    call_command("migrate", "icv_sitemaps", verbosity=0, skip_checks=True)
    SitemapSection.objects.all().delete()
    section = create_section("products", model_class=PicturedProduct if images else Product)
    return _measure(lambda: generate_section(section, force=True), urls, images=images)


def _measure(work, urls, **expected):
    empty_folder()
    figures = timed(work)
    verify(folder(), urls, **expected)
    return figures
