"""Each kind of advice that --explain gives works: the same output, read in a faster way."""

import re
import textwrap

import pytest
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.http import HttpResponse
from django.urls import path

from suave_sitemap_django.api import build_sitemaps
from tests.support.generated import Project, add_rows
from tests.support.shop import command, crawl, use
from tests.testapp import urls
from tests.testapp.models import Product


@pytest.fixture(autouse=True)
def _rows(configure):
    configure(ROWS_PER_SHARD=100, MAX_BAD_ROWS=1)
    add_rows()


def explain(section):
    """Returns what --explain says, and the XML."""
    use(photos=section)
    assert build_sitemaps(force=True).ok
    return command("build_sitemaps", "--explain").out, [shard.xml for shard in crawl().values()]


HANDS_ON = "def __init__(self, *args):\n    super().__init__(*args)\n    self.attr = [self]"


@pytest.mark.parametrize(
    ("url", "route"),
    [
        ("reverse('int', kwargs={'value': self.id})", 'Route("int", value=F("id"))'),
        ("reverse('cup', args=[self.pk, 'a'])", 'Route("cup", pk=F("pk"), slug="a")'),
        (
            "reverse('inner:item', args=[self.pk, self.maker.logo])",
            'Route("inner:item", pk=F("pk"), value=F("maker__logo"))',
        ),
    ],
)
def test_the_declared_class_is_ready_to_paste(url, route):
    methods = "lastmod = lambda self, row: row.product.updated\npriority = lambda self, row: 0.5"
    project = Project(url=url, photo=HANDS_ON, section=methods, rows=".filter(pk__lte=4)")
    said, before = explain(project.load().Section)
    assert said.startswith("photos: instances")
    assert f"location = {route}" in said
    pasted = textwrap.dedent(said[said.index("    from django") :])
    said, after = explain((project + Project(after=pasted)).load().DeclaredSection)
    assert (said, after) == ("photos: columns, as declared\n", before)


@pytest.mark.parametrize(
    "project",
    [
        Project(photo=HANDS_ON, url="f'/{self.pk}/'"),
        Project(
            photo=HANDS_ON + "\n    self.position += 1", url="reverse('int', args=[self.position])"
        ),
        Project(
            photo=HANDS_ON,
            url="reverse('int', args=[self.pk])",
            section="images = lambda self, row: [f'/{row.pk}.jpg']",
        ),
        Project(photo=HANDS_ON, url="reverse('cup', args=[self.pk, settings.LANGUAGE_CODE])"),
        Project(
            photo=HANDS_ON,
            section="def __init__(self, slug='a'):\n    self.slug = slug\n"
            "location = lambda self, row: reverse('cup', args=[row.pk, self.slug])",
        ),
    ],
    ids=["no route", "a field that is changed", "another method", "a setting", "an argument"],
)
def test_no_class_is_printed_that_would_differ_or_be_no_faster(project):
    said, _ = explain(project.load().Section)
    assert len(said.splitlines()) == 2


SLOW = "infer_columns = False"


@pytest.mark.parametrize(
    ("project", "call"),
    [
        (Project(section=SLOW), 'select_related("product")'),
        (Project(section=SLOW, url="f'/{self.pk}/{self.alt}'", rows=".only('pk')"), "defer(None)"),
        (
            Project(
                url="f'/{self.pk}/{len(self.product.photos.all())}'",
                rows=".select_related('product')",
            ),
            'prefetch_related("product__photos")',
        ),
    ],
)
def test_a_call_that_saves_a_query_for_each_row(project, call):
    said, before = explain(project.load().Section)
    assert re.findall(r"Add (.*) to items", said) == [call]
    said, after = explain((project + Project(rows=f".{call}")).load().Section)
    assert ("for each row" in said, after) == (False, before)


def test_a_relation_behind_a_deferred_key_is_prefetched_and_nothing_further():
    project = Project(section=SLOW, rows=".only('alt')")
    said, before = explain(project.load().Section)
    assert re.findall(r"Add (.*) to items", said) == ["defer(None)", 'prefetch_related("product")']
    advised = project + Project(rows=".defer(None).prefetch_related('product')")
    said, after = explain(advised.load().Section)
    assert ("for each row" in said, after) == (False, before)


def test_no_call_is_named_because_a_cache_has_filled():
    cached = "slug_of = functools.cache(lambda key: Product.objects.get(pk=key).slug)"
    use(photos=Project(url="f'/{self.pk}/{slug_of(self.product_id)}'", after=cached).load().Section)
    said = command("build_sitemaps", "--explain").out
    assert ("testapp_product for each row" in said, "Add " in said) == (True, False)


def test_no_call_is_named_that_changes_nothing():
    url = "f'/{self.pk}/{Product.objects.get(pk=self.product_id).pk}'"
    said, _ = explain(Project(url=url).load().Section)
    assert ("testapp_product for each row" in said, "Add " in said) == (True, False)


@pytest.mark.parametrize(
    ("members", "advice", "change", "way"),
    [
        (SLOW, "Remove infer_columns = False", "del infer_columns", "columns"),
        (
            "def get_urls(self, **given):\n    return super().get_urls(**given)",
            "set batched = True",
            "batched = True",
            "get_urls(), by key",
        ),
    ],
)
def test_a_setting(members, advice, change, way):
    project = Project(section=members)
    said, before = explain(project.load().Section)
    assert advice in said
    said, after = explain((project + Project(section=change)).load().Section)
    assert (said.startswith(f"photos: {way}"), after) == (True, before)


urlpatterns = [path("<int:from>/", HttpResponse, name="range"), *urls.urlpatterns]


def test_no_class_is_printed_for_a_route_with_one_of_pythons_keywords(settings):
    settings.ROOT_URLCONF = __name__
    project = Project(photo=HANDS_ON, url="reverse('range', args=[self.pk])")
    said, _ = explain(project.load().Section)
    assert (said.startswith("photos: instances"), "class Declared" in said) == (True, False)


def test_batches_are_not_named_if_get_urls_stores_what_items_may_need():
    stores = "def get_urls(self, **given):\n    self.site = given['site']\n"
    project = Project(section=stores + "    return super().get_urls(**given)")
    said, _ = explain(project.load().Section)
    assert (said.startswith("photos: get_urls(), page by page"), "batched" in said) == (True, False)


def test_a_union_that_queries_for_each_row_is_explained():
    rows = ".order_by().filter(pk=1).union(Photo.objects.filter(pk=2))"
    said, _ = explain(Project(rows=rows).load().Section)
    assert ("testapp_product for each row" in said, "Add " in said) == (True, False)


@pytest.mark.parametrize(
    "rows",
    [
        "exclude(alt=translation.get_language())",
        "filter(pk__in={'en': range(1, 11)}.get(translation.get_language(), []))",
    ],
    ids=["others", "none"],
)
def test_no_prefetch_is_named_that_would_give_all_languages_the_rows_of_one(rows):
    manager = (
        "class InLanguage(models.Manager):\n    def get_queryset(self):\n"
        f"        return super().get_queryset().{rows}\n"
        "objects = InLanguage()"
    )
    url = "f'/{translation.get_language()}/{self.pk}/{len(self.product.photos.all())}'"
    project = Project(url=url, photo=manager, rows=".select_related('product')")
    assert "Add prefetch_related" in explain(project.load().Section)[0]
    said, _ = explain((project + Project(section="i18n = True")).load().Section)
    assert ("testapp_photo for each row" in said, "Add " in said) == (True, False)


def test_a_setting_that_would_not_help_is_not_named():
    said, _ = explain(Project(section=SLOW, rows="[:3]").load().Section)
    assert "Remove" not in said


def test_sections_of_one_class_share_an_entry():
    def listing(number):
        return type(f"Listing{number}", (Sitemap,), {"items": lambda self: []})

    kinds = [listing(1), listing(2), GenericSitemap({"queryset": Product.objects.all()})]
    use(**{f"s{number}": kinds[number % 3] for number in range(63)})
    lines = command("build_sitemaps", "--explain").out.splitlines()
    labels = [line.partition(":")[0] for line in lines if not line.startswith(" ")]
    assert labels == [f"s{number} and 20 more" for number in range(3)]
