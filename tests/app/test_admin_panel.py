import re

import pytest
from django.contrib import admin
from django.contrib.sites.models import Site
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.db.models import F, Q
from django.urls import path, reverse
from django.utils import timezone

from example_project.shop.models import Product as Ware
from suave_sitemap_django.admin import AttachedImageInline, SitemapListingMixin
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage, Build, Exclusion, Mark, Shard
from suave_sitemap_django.published.site import PublishedSite
from suave_sitemap_django.sitemaps import NewsSitemap, Route
from suave_sitemap_django.templatetags.suave_sitemap_admin import when
from tests.support.admin import Page, section_url, staff
from tests.support.needs import ROOT
from tests.support.shop import HOST, NOON, add_products, section, use
from tests.testapp import urls
from tests.testapp.models import Book, Maker, Notice, Photo, Product, TextPage
from tests.testapp.sitemaps import About, Products


class WithThePanel(SitemapListingMixin, admin.ModelAdmin):
    pass


class WithBoth(WithThePanel):
    inlines = [AttachedImageInline]


own_site = admin.AdminSite(name="own")
own_site.register([Book, Maker, Notice, TextPage], WithThePanel)
own_site.register(Product, WithBoth)
urlpatterns = [path("own/", own_site.urls), *urls.urlpatterns]


@pytest.fixture
def panel(admin_client, settings):
    settings.ROOT_URLCONF = __name__

    def read(key, model="product"):
        page = Page(admin_client, f"/own/testapp/{model}/{key}/change/")
        (text,) = page.texts("#sitemap-listing")
        return text.removeprefix("In the sitemap ")

    return read


def test_the_panel_follows_an_object_through_its_life(panel, either_kind):
    add_products(*range(1, 8))
    Photo.objects.create(product_id=5, file="a.jpg", alt="Front")
    Photo.objects.create(product_id=4, file="b.jpg")
    build_sitemaps()
    assert panel(5) == (
        f"products: Listed. Address {HOST}/products/5/stool/ Listed in Sitemap file 2 of products "
        f"Last modified {when(NOON)} Images Front {HOST}/media/a.jpg Videos None"
    )
    AttachedImage.objects.attach(Product.objects.get(pk=5), loc="/c.jpg")
    assert panel(5).startswith("products: Listed. It has changed")
    assert f"{HOST}/c.jpg" in panel(5)
    Product.objects.filter(pk=5).update(slug="bench")
    assert panel(5).startswith("products: Not listed at this address yet.")
    build_sitemaps()
    Product.objects.filter(pk=5).update(published=False)
    assert panel(5).startswith(
        "products: Still listed. The next build will remove it from this section."
    )
    build_sitemaps()
    assert panel(5) == "products: Not listed, since “Published” is not ticked."
    Product.objects.filter(pk=1).update(slug="not a slug")
    build_sitemaps()
    assert re.match("products: Not listed, because of a problem. .* no valid address", panel(1))


def test_looking_writes_nothing(panel):
    add_products(1)
    build_sitemaps()
    add_products(2)
    before = list(Shard.objects.values())
    assert "Not listed at this address yet" in panel(2)
    assert (list(Shard.objects.values()), Build.objects.count(), Mark.objects.count()) == (
        before,
        1,
        0,
    )


def test_each_section_of_the_model_has_its_say_also_without_a_key(panel):
    add_products(1)
    book = Book.objects.create(pk=2, slug="book")
    use(about=About, all=Products, top=section(Product.objects.order_by("-pk")[:1], priority=7))
    build_sitemaps()
    assert panel(1).endswith("top: Not listed under its own address.")
    text = panel(book.pk, "book")
    assert text.startswith("all: Listed. Address")
    assert "top: Listed. Builds list this page, but cannot use its priority" in text
    assert panel(Maker.objects.create().pk, "maker").startswith("No section that has been built")


def test_a_news_section_shows_the_story_of_a_recent_article(panel):
    add_products(1)
    add_products(2, updated=timezone.now())
    daily = {"publication_name": "Daily", "date_field": "updated", "title": "Oak"}
    use(latest=section(Product.objects.all(), NewsSitemap, **daily))
    build_sitemaps()
    assert panel(1) == (
        "latest: Not listed. This section takes only the articles of the last two days."
    )
    assert "News Oak Daily (en), " in panel(2)
    add_products(3, updated=timezone.now())
    assert panel(3).startswith("latest: Not listed at this address yet.")


def test_a_news_section_with_a_route_finds_its_article(panel):
    add_products(1, updated=timezone.now())
    daily = {"publication_name": "Daily", "date_field": "updated"}
    route = Route("slug", value=F("slug"))
    use(latest=section(Product.objects.all(), NewsSitemap, location=route, **daily))
    build_sitemaps()
    assert panel(1).startswith("latest: Listed.")


def test_another_tenants_key_is_not_taken_for_this_admins_object(panel, admin_client, configure):
    tenant = {"BASE_URL": "https://b.test", "CONTEXT": "contextlib.nullcontext"}
    configure(SITES={"b": tenant, "de": {"BASE_URL": "https://de.test"}})
    Ware.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)
    add_products(1)
    use(products=Products, wares=section(Ware.objects.all(), priority=7))
    build_sitemaps()
    assert ("de/products: Listed." in panel(1), "b.test" in panel(1)) == (True, False)
    assert Page(admin_client, section_url("wares", "de")).texts("#problems strong") == ["Oak stool"]
    assert Page(admin_client, section_url("wares", "b")).texts("#problems strong") == ["Product 1"]


def test_text_keys_and_languages(panel):
    TextPage.objects.bulk_create(TextPage(pk=key, slug=f"s{key}") for key in "abcdefg")

    def location(self, page):
        return reverse("cup", args=[1, page.slug])

    use(pages=section(TextPage.objects.all(), location=location, i18n=True))
    build_sitemaps()
    text = panel("e", "textpage")
    assert text.startswith(f"pages: Listed. Address {HOST}/cups/1/se/ Listed in Sitemap file 2")
    assert (text.count("Address"), f"{HOST}/de/tassen/1/se/" in text) == (2, True)


def test_a_broken_section_leaves_the_object_editable(panel):
    add_products(1)
    build_sitemaps()
    use(products=section(None, items=lambda self: list(Product.objects.raw("SELECT nonsense"))))
    assert panel(1).startswith("How this is listed could not be told.")
    assert "nonsense" in Page(staff("view_product"), "/own/testapp/product/1/change/").text(
        "#sitemap-listing details"
    )


def test_an_object_stays_editable_while_our_tables_are_not_migrated(panel, monkeypatch):
    add_products(1)
    monkeypatch.setattr(PublishedSite, "at", lambda hosts: list(Mark.objects.raw("SELECT not_yet")))
    assert panel(1).startswith("How this is listed could not be told.")


def test_a_section_that_fails_or_has_left_does_not_hide_the_others(panel):
    add_products(1)
    use(broken=Products, gone=Products, sound=Products)
    build_sitemaps()
    use(broken=section(None, items=lambda self: 1 / 0), sound=Products)
    text = panel(1)
    assert text.startswith("gone: This section has left the settings.")
    assert ("sound: Listed." in text, "ZeroDivisionError" in text) == (True, True)


def test_a_section_without_a_key_is_not_loaded_for_one_object(panel):
    add_products(1)
    use(all=section(None, items=lambda self: list(Product.objects.all())))
    build_sitemaps()
    use(all=section(None, items=lambda self: pytest.fail("all rows were loaded")))
    assert panel(1).startswith("all: Listed.")


@pytest.mark.usefixtures("panel")
def test_whoever_may_see_an_object_gets_the_panel_with_links_only_to_what_they_may_open():
    add_products(1)
    build_sitemaps()
    url = "/own/testapp/product/1/change/"
    editor = Page(staff("view_product"), url)
    assert "Listed." in editor.text("#sitemap-listing")
    assert editor.links("#sitemap-listing") == [f"{HOST}/products/1/stool/"]


def test_the_inlines_bring_the_panel_to_an_editor_of_attachments():
    Ware.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)
    use(wares=section(Ware.objects.all()))
    build_sitemaps()
    url, rights = "/admin/shop/product/1/change/", ["change_product", "change_attachedvideo"]
    editor = Page(staff(*rights), url)
    assert "wares: Listed." in editor.text("#sitemap-listing")
    assert section_url("wares") not in editor.links("#sitemap-listing")
    assert section_url("wares") in Page(staff(*rights, "view_section"), url).links(
        "#sitemap-listing"
    )


@pytest.mark.usefixtures("panel")
def test_an_object_stays_editable_until_our_stylesheet_is_collected(
    admin_client, monkeypatch, caplog
):
    def url(storage, name):
        if name.startswith("suave_sitemap_django/"):  # as ManifestStaticFilesStorage does
            raise ValueError(f"Missing staticfiles manifest entry for '{name}'")
        return f"/static/{name}"

    add_products(1)
    monkeypatch.setattr(StaticFilesStorage, "url", url)
    assert Page(admin_client, "/own/testapp/product/1/change/").texts("[name=_save]")
    assert "collectstatic" in caplog.text


@pytest.mark.usefixtures("panel")
def test_an_object_that_is_not_saved_yet_has_no_panel(admin_client):
    assert Page(admin_client, "/own/testapp/product/add/").texts("#sitemap-listing") == []


def test_no_template_has_a_style_or_a_script_that_a_strict_csp_would_block():
    inline = re.compile(r"<style|<script(?![^>]* src=)|\s(style|on[a-z]+)=")
    templates = list((ROOT / "suave_sitemap_django/templates").rglob("*.html"))
    assert templates
    assert [each.name for each in templates if inline.search(each.read_text())] == []


@pytest.mark.usefixtures("panel")
@pytest.mark.parametrize(
    "url", ["/own/testapp/textpage/a/change/", "/admin/shop/product/1/change/"]
)
def test_after_a_refused_save_the_panel_describes_what_is_stored(admin_client, url):
    def location(self, row):
        return reverse("slug", args=[row.slug])

    TextPage.objects.bulk_create(TextPage(pk=key, slug=f"s{key}") for key in "ab")
    Ware.objects.bulk_create(Ware(pk=n, slug=f"w{n}", updated_at=NOON) for n in (1, 2))
    rows = {"pages": TextPage.objects.all(), "wares": Ware.objects.all()}
    use(**{name: section(each, location=location) for name, each in rows.items()})
    build_sitemaps()
    stored = Page(admin_client, url).text("#sitemap-listing")
    page = Page.after_post(admin_client, url, id="b", slug="w2" if "shop" in url else "")
    assert page.texts(".errornote")
    assert (page.text("#sitemap-listing"), "Listed." in stored) == (stored, True)


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (Product.objects.exclude(published=True), "since “Published” is ticked."),
        (Product.objects.filter(published=True, updated__gt=NOON), "what “Updated” is set to."),
        (Product.objects.filter(slug__in=["a", "b"]), "what “Slug” is set to."),
        (Product.objects.filter(Q(published=False) | Q(slug="a")), "which it takes."),
        (Product.objects.exclude(published=True, slug="stool"), "which it takes."),
        (Product.objects.filter(photos__hidden=False), "which it takes."),
        (Product.objects.filter(rank=F("pk")), "which it takes."),
    ],
    ids=range(7),
)
def test_the_field_is_named_only_where_the_filter_plainly_compares_one(panel, rows, verdict):
    add_products(1)
    use(products=section(rows))
    build_sitemaps()
    assert panel(1).endswith(verdict)


def test_an_excluded_object_says_so_before_and_after_the_build(panel):
    first, _ = add_products(1, 2)
    build_sitemaps()
    Exclusion.objects.create(content_object=first, author="ann", reason="Recalled")
    Exclusion.objects.create(pattern="/products/2/*")
    assert all("The next build will remove it" in panel(key) for key in (1, 2))
    build_sitemaps()
    assert re.fullmatch("products: Not listed, .* purpose. Excluded by ann .* Recalled", panel(1))
    assert panel(2).endswith("It covers: /products/2/*")


@pytest.mark.parametrize("kind", [lambda rows: rows, list])
def test_an_object_is_not_taken_for_its_twin_on_another_site(panel, configure, kind):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    Site.objects.create(pk=2, domain="de.test")
    ours, twin = (Notice.objects.create(path="/about/", site_id=site) for site in (1, 2))
    Notice.objects.create(path="/terms/", site_id=1)
    use(pages=section(None, items=lambda self: kind(Notice.on_site.order_by("pk"))))
    build_sitemaps()
    assert "de.test" not in panel(ours.pk, "notice")
    Exclusion.objects.create(content_object=ours, author="ann")
    build_sitemaps()
    assert "Still listed" not in panel(ours.pk, "notice")
    assert "de/pages: Listed." in panel(twin.pk, "notice")
    assert "Excluded by ann" not in panel(twin.pk, "notice")


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (lambda: Notice.objects.order_by("pk"), "Listed."),
        (lambda: list(Notice.objects.all()), "It belongs to another site. Whether this one lists"),
    ],
)
def test_an_object_of_another_site_may_be_listed_here_too(panel, rows, verdict):
    Site.objects.create(pk=2, domain="de.test")
    notice = Notice.objects.create(path="/about/", site_id=2)
    use(pages=section(None, items=lambda self: rows()))
    build_sitemaps()
    assert panel(notice.pk, "notice").startswith(f"pages: {verdict}")


def test_a_story_of_another_site_is_listed_if_this_sites_section_takes_it(panel, clock):
    Site.objects.create(pk=2, domain="de.test")
    add_products(1)
    stories = [Notice.objects.create(path="/a/", site_id=2, product_id=key) for key in (1, None)]
    members = {"publication_name": "The Daily", "date_field": "product__updated", "title": "Oak"}
    use(news=section(Notice.objects.filter(product=1), NewsSitemap, **members))
    build_sitemaps()
    assert panel(stories[0].pk, "notice").startswith("news: Listed.")
    assert panel(stories[1].pk, "notice").startswith("news: Not listed")
