"""Wagtail's page types on two sites. The second argument has further settings, as JSON."""

import io
import json
import sys
from unittest import mock

from .comparison import HOSTS, _both, set_up

set_up(
    ["wagtail", "wagtail.search", "taggit"],
    WAGTAIL_CONTENT_LANGUAGES=[("en", "English"), ("de", "German")],
    **json.loads(sys.argv[2]),
)

from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.core.management import call_command
from django.db import connection, models
from django.test import Client
from django.urls import include, path
from wagtail.contrib.sitemaps import Sitemap, views
from wagtail.models import Locale, Page, PageViewRestriction, Site

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage, Shard

IS_TRANSLATED = getattr(settings, "WAGTAIL_I18N_ENABLED", False)
sitemaps = {"pages": Sitemap}
pages = [path("cms/", include("wagtail.urls"))]
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs.xml", views.sitemap),
    *(i18n_patterns(*pages) if IS_TRANSLATED else pages),
]


class Base(Page):
    class Meta:
        abstract = True
        app_label = "wagtailsearch"


class Plain(Base):
    author = models.ForeignKey("auth.User", models.SET_NULL, null=True, blank=True)


class Dated(Base):
    def get_url_parts(self, request=None):
        site, root, rest = super().get_url_parts(request)
        return site, root, f"/2025{rest}"


class Paged(Base):
    def get_sitemap_urls(self, request=None):
        (own,) = super().get_sitemap_urls(request)
        return [{"location": f"{own['location']}?page=2"}, own]


class Unlisted(Base):
    def get_sitemap_urls(self, request=None):
        return []


class Renamed(Base):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.url_path = self.url_path.replace("old", "new")


with connection.schema_editor() as editor:
    for kind in (Plain, Dated, Paged, Unlisted, Renamed):
        editor.create_model(kind)


def add(parent, slug, kind=Plain, **fields):
    page = Page.objects.get(pk=parent.pk).add_child(instance=kind(title=slug, slug=slug, **fields))
    if page.live and slug != "undated":
        page.save_revision().publish()
    return kind.objects.get(pk=page.pk)


Site.objects.update(hostname=HOSTS[0], port=443)
home = Site.objects.get().root_page
cups, private, inner = (add(home, slug) for slug in ("cups", "private", "inner"))
dated, paged = add(home, "dated", Dated), add(cups, "paged", Paged)
for parent, slug in [(cups, "grüner-tee"), (private, "below"), (inner, "deep"), (dated, "undated")]:
    add(parent, slug)
add(home, "unlisted", Unlisted)
add(home, "draft", live=False)
Page.objects.filter(pk=add(home, "new", Renamed).pk).update(url_path=f"{home.url_path}old/")
PageViewRestriction.objects.create(page=private, restriction_type="login")
Site.objects.create(hostname=HOSTS[1], port=443, root_page=inner)  # a site inside the other
if IS_TRANSLATED:
    german = Locale.objects.create(language_code="de")
    for page in (home, cups, dated, paged, inner):
        page.copy_for_translation(german).save_revision().publish()
    PageViewRestriction.objects.create(page=inner.get_translation(german), restriction_type="login")
for page in (cups, paged):
    AttachedImage.objects.attach(page, loc=f"/{page.slug}.jpg")


def built(section):
    sitemaps["pages"] = section
    report = build_sitemaps(force=True)
    assert (report.ok, [each.problems for each in report.sections]) == (True, [[], []]), report
    return list(Shard.objects.order_by("section", "number").values_list("digest", flat=True))


def explained(section):
    sitemaps["pages"] = section
    out = io.StringIO()
    call_command("build_sitemaps", "--explain", "--site=default", stdout=out)
    return out.getvalue()


class WithImages(Sitemap):
    def images(self, page):
        author = getattr(page, "author", None)
        return [f"/{author.pk}.jpg"] if author else []


class WithImagesByKey(Sitemap):
    def _images_by_key(self, keys):
        return [(key, "/by-key.jpg", None) for key in keys if key == inner.pk]


Plain.objects.update(author=Plain.author.field.related_model.objects.create(username="a"))
for section, image in [(WithImages, "1.jpg"), (WithImagesByKey, "by-key.jpg")]:
    built(section)
    images = _both(Client(headers={"host": HOSTS[0]}))["images"]
    assert f"https://{HOSTS[0]}/{image}" in images.values(), images


class WithoutLinks(Sitemap):
    def __init__(self, request=None, alternates=False):
        super().__init__(request)


class OfWagtail7(Sitemap):
    def __init__(self, request):
        super().__init__(request)


assert built(OfWagtail7) == built(Sitemap)
has_links = IS_TRANSLATED and hasattr(Sitemap, "get_translations")
assert (built(WithoutLinks) != built(Sitemap)) == has_links
assert built(type("OnInstances", (Sitemap,), {"infer_columns": False})) == built(Sitemap)


def with_the_item_of_another(self, request=None):
    return [{"location": self.get_full_url(request), "item": cups}]


class OnePageToAShard(Sitemap):
    limit = 1  # so that most batches have no attachment


with mock.patch.object(Unlisted, "get_sitemap_urls", with_the_item_of_another):
    on_instances = type("OnInstances", (OnePageToAShard,), {"infer_columns": False})
    assert built(OnePageToAShard) == built(on_instances)
    assert sum(Shard.objects.values_list("images", flat=True)) == 3
built(Sitemap)
result = {host: _both(Client(headers={"host": host})) for host in HOSTS}
result["explained"] = [explained(each) for each in (Sitemap, WithImagesByKey, WithImages)]
print(json.dumps(result))
