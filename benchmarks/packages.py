"""Other packages' own classes and models: their sections, their routes and their rows."""

import json
import uuid
from itertools import cycle, islice

from django.apps import apps
from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps import Sitemap
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import F
from django.urls import include, path

from suave_sitemap_django.sitemaps import QuerySetSitemap, Route

from .data import originals

PACKAGE = settings.SETUP["package"]
urlpatterns = [path("", include("suave_sitemap_django.urls"))]


class ProductSitemap(Sitemap):
    """Oscar has no class of its own."""

    def items(self):
        return apps.get_model("catalogue.Product").objects.browsable().order_by("pk")

    def lastmod(self, product):
        return product.date_updated


class DeclaredProductSitemap(QuerySetSitemap, ProductSitemap):
    """As --explain prints it."""

    location = Route("catalogue:detail", product_slug=F("slug"), pk=F("id"))
    lastmod = F("date_updated")


if PACKAGE == "wagtail":
    from wagtail.contrib.sitemaps import Sitemap as Section

    urlpatterns += [path("", include("wagtail.urls"))]
elif PACKAGE == "cms":
    from cms.sitemaps import CMSSitemap as Section

    urlpatterns += i18n_patterns(path("", include("cms.urls")))
elif PACKAGE == "flatpages":
    from django.contrib.flatpages.sitemaps import FlatPageSitemap as Section

    if settings.SETUP.get("route"):
        urlpatterns += [path("pages/", include("django.contrib.flatpages.urls"))]
else:
    Section = DeclaredProductSitemap if settings.SETUP.get("declared") else ProductSitemap
    urlpatterns += [path("", include(apps.get_app_config("oscar").urls[0]))]

chosen = {PACKAGE: Section}


def fill(urls):
    """Makes the package's tables, and adds rows until its section lists that many URLs."""
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    if apps.is_installed("django.contrib.sites"):
        apps.get_model("sites.Site").objects.update_or_create(
            pk=1, defaults={"domain": "shop.test"}
        )
    globals()[f"_fill_{PACKAGE}"](urls)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")


def _batches(start, stop):
    """Numbers, each with a product that lends its slug, its text and its date."""
    numbered = zip(range(start, stop), cycle(originals()))
    while batch := list(islice(numbered, 2000)):
        yield batch


def _fill_wagtail(urls):
    from wagtail.models import Locale, Page, Site

    if not Site.objects.exists():
        Locale.objects.create(language_code="en")
        home = Page.add_root(title="Root").add_child(instance=Page(title="Home"))
        Site.objects.create(hostname="shop.test", port=443, root_page=home)
    home, kinds = Site.objects.get().root_page, list(apps.get_app_config("page_types").get_models())
    types = apps.get_model("contenttypes.ContentType").objects.get_for_models(*kinds)
    for batch in _batches(home.get_descendants(inclusive=True).count(), urls):
        pages = Page.objects.bulk_create(
            Page(
                title=each.slug,
                slug=f"{each.slug}-{number}",
                url_path=f"{home.url_path}{each.slug}-{number}/",
                path=Page._get_path(home.path, home.depth + 1, number),
                depth=home.depth + 1,
                locale_id=home.locale_id,
                translation_key=uuid.UUID(int=number),
                content_type=types[kinds[number % len(kinds)]],
                last_published_at=each.updated_at,
                latest_revision_created_at=each.updated_at,
            )
            for number, each in batch
        )
        for kind in kinds:  # which bulk_create() refuses, since each has a parent table
            columns = [field.column for field in kind._meta.local_concrete_fields]
            rows = [
                [page.pk, each.body, json.dumps([{"type": "text", "value": each.body}] * 5)]
                + [each.slug] * (len(columns) - 3)
                for page, (_, each) in zip(pages, batch, strict=True)
                if page.content_type == types[kind]
            ]
            marks = ", ".join(["%s"] * len(columns))
            with transaction.atomic(), connection.cursor() as cursor:
                sql = f"INSERT INTO {kind._meta.db_table} ({', '.join(columns)}) VALUES ({marks})"
                cursor.executemany(sql, rows)


def _fill_cms(urls):
    from cms.models import Page, PageContent, PageUrl

    for batch in _batches(Page.objects.count(), urls // 2):
        pages = Page.objects.bulk_create(
            Page(site_id=1, path=Page._get_path(None, 1, number + 1), depth=1)
            for number, _ in batch
        )
        versions = [
            (page, language, f"{each.slug}-{language}-{number}")
            for page, (number, each) in zip(pages, batch, strict=True)
            for language in ("en", "de")
        ]
        PageContent.objects.bulk_create(
            PageContent(page=page, language=language, title=slug)
            for page, language, slug in versions
        )
        PageUrl.objects.bulk_create(
            PageUrl(page=page, site_id=1, language=language, slug=slug, path=slug)
            for page, language, slug in versions
        )


def _fill_flatpages(urls):
    from django.contrib.flatpages.models import FlatPage

    for batch in _batches(FlatPage.objects.count(), urls):
        pages = FlatPage.objects.bulk_create(
            FlatPage(url=f"/{each.slug}-{number}/", title=each.slug, content=each.body)
            for number, each in batch
        )
        apps.get_model("sites.Site").objects.get().flatpage_set.add(*pages)


def _fill_oscar(urls):
    product = apps.get_model("catalogue.Product")
    for batch in _batches(product.objects.count(), urls):
        product.objects.bulk_create(
            product(title=each.slug, slug=each.slug, description=each.body) for _, each in batch
        )
