"""Classes as projects write them give what their real methods give, in every build."""

import pytest
from django import urls
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.urls import path

from suave_sitemap_django.api import build_sitemaps
from tests.support.generated import Project, add_rows
from tests.support.shop import HOST, NOON, crawl, entries, locs, use
from tests.testapp.models import Product

from .test_selection import select


@pytest.fixture(autouse=True)
def _rows(configure):
    configure(ROWS_PER_SHARD=100, MAX_BAD_ROWS=1)
    add_rows()


def build_both_ways(module):
    """Build with and without inference, compare the two, and return the XML."""
    use(quick=module.Section, plain=type("Plain", (module.Section,), {"infer_columns": False}))
    report, files = build_sitemaps(), crawl()
    quick, plain = (files[f"sitemap-{name}-1.xml.gz"].xml for name in ("quick", "plain"))
    assert (report.warnings, quick) == ([], plain)
    assert report.sections[0].problems == report.sections[1].problems
    return quick


def choices(value, more=""):
    return f"class Kind(models.TextChoices):\n    BOOK = {value!r}\n    {more}"


def in_a_path(value, before):
    return Project(url=f"f'/{{{value}}}/{{self.pk}}/'", before=before)


# Each takes "old" or "new", and gives a project whose methods have the same source for both.
DEPLOYS = {
    "value of a choice": lambda word: in_a_path("Kind.BOOK", choices(word)),
    "choice in a dict": lambda word: in_a_path("K[0]", choices(word, "\nK = {0: Kind.BOOK}")),
    "method of a choice": lambda word: in_a_path(
        "Kind.BOOK.path()", choices("b", f"def path(self): return {word!r}")
    ),
    "method of a choice that text has too": lambda word: in_a_path(
        "Kind.BOOK.title()", choices("b", f"def title(self): return {word!r}")
    ),
    "text of a choice": lambda word: in_a_path(
        "Kind.BOOK!s", choices("b", f"def __str__(self): return {word!r}")
    ),
    "thread local": lambda word: in_a_path(
        'getattr(local, "shop", "")',
        f"import threading\nlocal = threading.local()\nlocal.shop = {word!r}",
    ),
    "attribute that a module computes": lambda word: in_a_path(
        'getattr(conf, "shop", "")',
        f"import types\nconf = types.ModuleType('conf')\nconf.__getattr__ = lambda _: {word!r}",
    ),
    "attribute that becomes None": lambda word: in_a_path(
        'getattr(Conf, "shop", "all")',
        f"class Conf:\n    {'shop' if word == 'new' else 'a'} = None",
    ),
    "name of a route that is used twice": lambda word: Project(
        url="reverse('int', args=[1]) + reverse('str', args=[1]) + reverse(NAME, args=[self.pk])",
        before=f"NAME = {'int' if word == 'new' else 'str'!r}",
    ),
    "translated argument of a route": lambda word: Project(
        base="QuerySetSitemap",
        before="from django.utils.functional import lazy\n"
        f"word = lazy(lambda: {word!r} if translation.get_language() == 'de' else 'en', str)",
        section="i18n = True\nlocation = Route('cup', pk=F('pk'), slug=word())",
    ),
}


@pytest.mark.parametrize("name", DEPLOYS)
def test_a_change_outside_the_methods_is_published(name):
    old, new = (build_both_ways(DEPLOYS[name](word).load()) for word in ("old", "new"))
    assert old != new


def test_plain_choices_still_let_a_range_be_skipped():
    project = in_a_path("Kind.BOOK.value.upper()", choices("b"))
    assert select(project.load().Section)[1].fingerprint


_AFTER_THE_TRIED_ROWS = ".filter(pk__in=[1, 2, 5, 8, 10])"
PROJECTS = {
    "list that a related row remembers": Project(
        rows=_AFTER_THE_TRIED_ROWS,
        product="crumbs = functools.cached_property(lambda self: ['', 'shop'])",
        photo="def get_absolute_url(self):\n    parts = self.product.crumbs\n"
        "    parts.append(str(self.pk))\n    return '/'.join(parts)",
    ),
    "JSON that a method takes apart": Project(
        rows=".annotate(data=Value({'day': 1}, models.JSONField()))",
        section="def lastmod(self, row):\n"
        "    return datetime.date(2020, 1, row.data.pop('day', 2))",
    ),
    "URL that is remembered across languages": Project(
        url="self.url",
        photo="url = functools.cached_property(lambda self: reverse('cup', args=[self.pk, 'a']))",
        section="i18n = True",
    ),
    "constant of a missing related row": Project(
        url="f'/{self.pk}/'",
        maker="PRIORITY = 0.5",
        section="def priority(self, row):\n    return row.maker.PRIORITY",
    ),
    "route name of a missing related row": Project(
        url="reverse(self.maker.ROUTE, args=[self.pk])", maker="ROUTE = 'int'"
    ),
    "NULL in a key that may not be null": Project(
        photo="maker = models.ForeignKey(Maker, models.CASCADE)\n"
        "def get_absolute_url(self):\n    try:\n        return f'/{self.maker.pk}/{self.pk}/'\n"
        "    except ObjectDoesNotExist:\n        return f'/none/{self.pk}/'",
        before="from django.core.exceptions import ObjectDoesNotExist",
    ),
    "cache on the model's class": Project(
        photo="prefix = None\n@classmethod\ndef load(cls):\n    cls.prefix = 'shop'\n"
        "def get_absolute_url(self):\n    self.load()\n    return f'/{self.prefix}/{self.pk}/'"
    ),
    "what Django keeps on an instance": Project(
        url="f'/{self.pk}/' + str(hasattr(self, '_prefetched_objects_cache'))",
        rows=".prefetch_related('maker')",
    ),
    "attribute of a helper": Project(
        url="link(self.pk) + link.ending",
        before="def link(key):\n    return reverse('int', args=[key])\nlink.ending = '?a'",
    ),
    "method of another row": Project(
        section="def items(self):\n    rows = list(Photo.objects.order_by('pk')[:2])\n"
        "    rows[0].get_absolute_url = Photo.objects.get(pk=4).get_absolute_url\n    return rows"
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_the_output_is_that_of_the_real_methods(name):
    build_both_ways(PROJECTS[name].load())


def test_a_view_function_is_reversed(settings):
    view = "def detail(request, pk):\n    return reverse('home')"
    module = Project(url="reverse(detail, args=[self.pk])", before=view).load()
    module.urlpatterns = [
        path("", urls.include("suave_sitemap_django.urls")),
        path("photo/<int:pk>/", module.detail),
    ]
    settings.ROOT_URLCONF = module
    assert b"/photo/10/" in build_both_ways(module)


def test_a_reverse_that_is_replaced_in_django_urls_is_called(monkeypatch):
    def reverse(name, *arguments, **options):
        return urls.base.reverse(name, *arguments, **options) + "?own" * (name == "int")

    monkeypatch.setattr(urls, "reverse", reverse)
    assert b"?own" in build_both_ways(Project(url="urls.reverse('int', args=[self.pk])").load())


def test_a_method_may_set_the_priority_of_its_page():
    location = "def location(self, row):\n    self.priority = row.pk / 10\n    return f'/{row.pk}/'"
    build_both_ways(Project(section=location, rows=".filter(pk__lte=2)").load())
    assert [float(url.priority) for url in entries()] == [0.1, 0.2] * 2


@pytest.mark.parametrize("rows", ["[:1]", ".filter(pk=1)"])
@pytest.mark.parametrize("name", ["location", "_location"])
def test_a_member_that_is_replaced_in_djangos_class_is_called(name, rows, monkeypatch):
    monkeypatch.setattr(Sitemap, name, lambda self, row, language=None: f"/own/{row.pk}/")
    use(photos=Project(rows=rows).load().Section)
    assert (build_sitemaps().warnings, locs()) == ([], [f"{HOST}/own/1/"])


def test_a_lastmod_that_is_replaced_in_generic_sitemap_is_called(monkeypatch):
    monkeypatch.setattr(GenericSitemap, "lastmod", lambda self, row: NOON)
    use(products=GenericSitemap({"queryset": Product.objects.filter(pk=1)}))
    assert (build_sitemaps().warnings, entries()[0].lastmod) == ([], NOON)
