"""Methods run on light rows, and give what they give on model instances."""

import copy
import random
from pathlib import Path

import pytest
from django.contrib.flatpages.models import FlatPage
from django.contrib.flatpages.sitemaps import FlatPageSitemap
from django.contrib.sitemaps import GenericSitemap, Sitemap, views
from django.contrib.sites.models import Site
from django.db import connection
from django.db.models import Model
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver
from django.utils import translation

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap
from suave_sitemap_django.models import Build, Section
from tests.support.effort import slow
from tests.support.generated import HARMLESS, TRAPS, UNREPEATABLE, Project, add_rows
from tests.support.needs import need_module
from tests.support.shop import (
    HOST,
    command,
    crawl,
    finish,
    locs,
    section,
    start_build,
    stored_files,
    use,
    written,
)
from tests.testapp import sitemaps
from tests.testapp.models import Book, Maker, Photo, Product

from .test_compatibility import comparable
from .test_selection import select


@pytest.fixture(autouse=True)
def _rows(configure):
    configure(ROWS_PER_SHARD=100, MAX_BAD_ROWS=1)
    Site.objects.update_or_create(pk=1, defaults={"domain": "shop.test"})
    Site.objects.clear_cache()
    add_rows()


def explained(**sections):
    """What --explain says of each section, on one line."""
    use(**sections)
    lines = (
        command("build_sitemaps", "--explain")
        .out.replace("\n    ", " ")
        .replace("\n  ", ". ")
        .splitlines()
    )
    entries = (line.split(": ", 1) for line in lines if ": " in line and line[0] != " ")
    return {name: way for names, way in entries for name in names.split(", ")}


def not_inferred(section):
    twin = section() if callable(section) else copy.copy(section)
    twin.infer_columns = False
    return twin


def from_djangos_view(section):
    with translation.override("en"):
        response = views.sitemap(RequestFactory().get("/", secure=True), {"": section}).render()
    return first_of_each(response.content.replace(b"a\nb", b"a%0Ab"))  # it leaves that raw


def first_of_each(xml):
    return {url.loc: comparable(url) for url in reversed(list(parse_sitemap(xml)))}


def hold_to_the_real_methods(sections, describe=str):
    """Builds each with and without inference. Returns how many Django's view could serve too."""
    use(**sections, **{f"{name}_": not_inferred(each) for name, each in sections.items()})
    report = build_sitemaps()
    assert report.warnings == []
    reports, files, served = {each.section: each for each in report.sections}, crawl(), 0
    for name, each in sections.items():
        ours, plain = (files.get(f"sitemap-{n}-1.xml.gz") for n in (name, f"{name}_"))
        assert (ours and ours.xml) == (plain and plain.xml), describe(name)
        assert reports[name].problems == reports[f"{name}_"].problems, describe(name)
        if not reports[name].problems:
            assert first_of_each(ours.xml) == from_djangos_view(each), describe(name)
            served += 1
    return served


ORDINARY_ROWS = Project(rows=".filter(pk__lte=4)")
VALUES = [
    *("{0}.pk", "{0}.id", "{0}.alt", "{0}.position", "{0}.label", "{0}.maker_id", "{0}.maker.pk"),
    *("{0}.maker.logo", "{0}.product.slug", "{0}.product.code", "{0}.product.maker.logo"),
    *("{0}.product_id", "{0}.product.maker_id", "'a'", "7", "None"),
]
DETAILS = {
    "lastmod": ["row.product.updated", "row.product.day", "None", "row.maker.pk and None"],
    "priority": ["row.product.rank", "row.position", "0.5", "row.maker.pk", "row.pk % 2 / 2"],
    "changefreq": ["'daily'", "None", "row.alt", "row.product.maker.logo", "'Weekly'.lower()"],
}
SETTINGS = [
    "i18n = True",
    "i18n = alternates = x_default = True",
    "def get_languages_for_item(self, row):\n    return ['en', 'de'][: 1 + row.pk % 2]",
    "def images(self, row):\n    return [f'/{row.pk}.jpg']",
]


def some_text(pick, row):
    one, other = (pick(VALUES).format(row) for _ in range(2))
    computed = [
        *(f"str({one})", f"{one} + {other}", f"'%s-%d' % ({one}, {other})", f"slugify({one})"),
        *(f"({one} or {other})", f"({one} if {row}.pk < 8 else {other})", f"str({one}).lower()"),
        *(f"getattr({row}, 'alt')", f"{row}.product.day.year", f"isinstance({row}, Photo)"),
    ]
    return pick([one, pick(computed)])


def some_url(pick, row):
    one, other, key = some_text(pick, row), some_text(pick, row), f"{row}.pk"
    reverse = pick(["reverse", "reverse", "urls.reverse", "reverse_lazy"])
    single = pick(
        ["int", "str", "str", "slug", "uuid", "path", "shout", "regex", "either", "leading"]
    )
    double = pick(["product", "cup", "unknown"])
    return pick(
        [
            f'f"/p/{{{key}}}/{{{one}}}/{{{other}}}"',
            f"'/p/%s/%s/' % ({key}, {one})",
            f"'/%s/' % {one}",
            f"'/p/' + {one} + '/' + str({key})",
            f"{row}.alt",
            f"{reverse}('{single}', args=[{one}])",
            f"{reverse}(viewname='{single}', kwargs={{'value': {one}}})",
            f"{reverse}('{double}', args=({key}, {one}))",
            f"{reverse}('{double}', kwargs={{'slug': {one}, 'pk': {pick([key, other])}}})",
            f"{reverse}('inner:item', args=[{key}, {one}])",
            f"{reverse}('inner:item', kwargs={{'value': {one}}})",
            f"reverse('cups') + str({one})",
            f"{row}.product.get_absolute_url() + '?photo=%d' % {key}",
            f"{row}.maker.home() + {one}",
            f"{row}.maker.home()",
            f"helper({row}, {one})",
            f"{reverse}('cups') if {row}.maker is None else '/%s/' % {key}",
        ]
    )


def some_project(chance):
    pick = chance.choice
    members = [each for each in SETTINGS if chance.random() < 0.15]
    for name, bodies in DETAILS.items():
        if chance.random() < 0.35:
            members.append(f"def {name}(self, row):\n    return {pick(bodies)}")
    if chance.random() < 0.3:
        members.append(f"location = lambda self, row: {some_url(pick, 'row')}")
    helper = "def helper(row, value):\n    return reverse('inner:item', args=[row.pk, value])"
    project = Project(url=some_url(pick, "self"), section="\n".join(members), before=helper)
    kinds = [(0.4, HARMLESS.values()), (0.2, UNREPEATABLE.values()), (0.15, TRAPS.values())]
    for odds, changes in [(0.4, [ORDINARY_ROWS]), *kinds]:
        if chance.random() < odds:
            project += pick(list(changes))
    return project + Project(rows="[1:8]") if chance.random() < 0.05 else project


@slow
@pytest.mark.parametrize("seed", range(2))
def test_generated_models_and_methods(seed):
    chance = random.Random(seed)
    projects = {f"s{number}": some_project(chance) for number in range(50)}
    sections = {name: project.load().Section for name, project in projects.items()}
    served = hold_to_the_real_methods(sections, lambda name: projects[name].source)
    ways = explained(**sections).values()
    assert served >= 5
    assert sum(way.startswith("columns") for way in ways) >= 25
    assert sum(way.startswith("instances") for way in ways) >= 5


def test_doubt_means_no():
    reasons = {f"s{number}": reason for number, reason in enumerate(TRAPS)}
    sections = {name: TRAPS[reason].load().Section for name, reason in reasons.items()}
    for name, way in explained(**sections).items():
        assert (reasons[name] in way, "inferred" in way) == (True, False), way
    hold_to_the_real_methods(sections, reasons.get)


def test_what_only_looks_awkward_is_inferred():
    sections = {name.replace(" ", "-"): each.load().Section for name, each in HARMLESS.items()}
    for name, way in explained(**sections).items():
        assert way.startswith("columns, inferred"), (name, way)
        assert ("Not faster" in way) == (name == "dangling-key"), (name, way)
    hold_to_the_real_methods(sections)


def test_a_fingerprint_holds_nothing_that_differs_between_processes():
    for name, each in HARMLESS.items():
        reader, _ = select(each.load().Section)
        assert " at 0x" not in repr(reader.inference.analysis.facts), name


def test_what_may_give_something_else_next_time_is_always_rendered():
    reasons = {f"s{number}": reason for number, reason in enumerate(UNREPEATABLE)}
    sections = {name: UNREPEATABLE[reason].load().Section for name, reason in reasons.items()}
    for name, way in explained(**sections).items():
        assert way.startswith("columns, inferred"), way
        assert (reasons[name] in way, "every range is rendered" in way) == (True, True), way
    hold_to_the_real_methods(sections, reasons.get)


def test_a_method_that_reads_the_clock_follows_it(clock):
    use(photos=Project(url="f'/{timezone.now().year}/{self.pk}/'").load().Section)
    build_sitemaps()
    assert written(build_sitemaps()) == 0
    clock.now = clock.now.replace(year=2026)
    build_sitemaps()
    assert locs()[0] == f"{HOST}/2026/1/"


def test_generic_sitemaps_and_inherited_models():
    Book.objects.create(pk=9, slug="atlas")
    sections = {
        "dated": GenericSitemap({"queryset": Product.objects.order_by("pk"), "date_field": "day"}),
        "books": GenericSitemap({"queryset": Book.objects.order_by("pk")}, priority=0.5),
    }
    assert set(explained(**sections).values()) == {"columns, inferred from location(), lastmod()"}
    assert hold_to_the_real_methods(sections) == 1


def test_absolute_url_overrides(settings):
    settings.ABSOLUTE_URL_OVERRIDES = {"testapp.photo": lambda photo: f"/other/{photo.pk}/"}
    assert explained(photos=Project().load().Section)["photos"].startswith("columns")
    build_sitemaps()
    assert locs()[0] == f"{HOST}/other/1/"


def test_source_that_has_changed_since_it_was_loaded():
    module = Project(url="'/old/%d/' % self.pk").load()
    path = Path(module.__file__)
    path.write_text(path.read_text().replace("/old/", "/new/"))
    assert "no source that matches" in explained(photos=module.Section)["photos"]


def test_a_name_that_is_rebound_between_builds():
    module = Project(url="reverse('int', args=[self.pk])").load()
    use(photos=module.Section)
    build_sitemaps()
    module.reverse = lambda name, args: f"/rebound/{args[0]}/"
    assert (build_sitemaps().warnings, locs()[0]) == ([], f"{HOST}/rebound/1/")


def test_a_router_that_reads_the_related_model_elsewhere(settings):
    class Router:
        def db_for_read(self, model, **hints):
            return "replica" if model.__name__ == "Product" else None

    settings.DATABASE_ROUTERS = [Router()]
    assert "another database" in explained(photos=Project().load().Section)["photos"]


def test_no_instances_are_made_but_those_that_are_tried():
    use(photos=Project().load().Section)
    with CaptureQueriesContext(connection) as queries:
        build_sitemaps()
    fetched_one_by_one = [q for q in queries if "LIMIT 21" in q["sql"] and "_product" in q["sql"]]
    assert (len(locs()), len(fetched_one_by_one)) == (10, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Project(url="f'/a/{self.pk}'"), Project(url="f'/b/{self.pk}'")),
        (Project(url="f'/{self.pk}/{self.alt}'"), Project(url="f'/{self.alt}/{self.pk}'")),
        *[[Project(url=f"reverse('{name}', args=[self.pk])") for name in ("int", "str")]],
        *[[Project(section=f"def priority(self, row):\n    return {x}") for x in (0.1, 0.2)]],
        *[[Project(section=f"priority = lambda s, row: row.{x}") for x in ("pk", "position")]],
        *[[Project(url="f'/{P}/{self.pk}'", before=f"P = {x}") for x in ("1", "1.0")]],
        *[[Project(url="f'/{p()}/{self.pk}'", before=f"p = lambda n={x}: n") for x in (1, 2)]],
        *[[Project(url="f'/{self.P[0]}/{self.pk}'", photo=f"P = [{x}]") for x in (1, 2)]],
        *[[Project(url="f'/{self.product.p}/{self.pk}'", product=f"p = {x}") for x in (1, 2)]],
    ],
)
def test_a_deploy_that_changes_only_a_method_is_published(before, after):
    for project, shards in [(before, 1), (before, 0), (after, 1)]:
        use(photos=project.load().Section)
        assert written(build_sitemaps()) == shards


@pytest.mark.parametrize("url", ["reverse('int', args=[self.pk])", "reverse('cups') + self.label"])
def test_a_change_of_the_urlconf_is_published(url, settings):
    use(photos=Project(url=url).load().Section)
    build_sitemaps()
    settings.FORCE_SCRIPT_NAME = "/shop/"
    assert written(build_sitemaps()) == 1


def test_an_edit_behind_a_foreign_key_is_published():
    use(photos=Project(url="f'/{self.product.maker.logo}/{self.pk}'").load().Section)
    build_sitemaps()
    Maker.objects.filter(pk=1).update(logo="ash")
    build_sitemaps()
    assert locs()[0] == f"{HOST}/ash/1"


def test_a_reverse_that_is_patched_is_called(monkeypatch):
    use(photos=Project(url="reverse('int', args=[self.pk])").load().Section)
    build_sitemaps()
    monkeypatch.setattr(
        URLResolver,
        "_reverse_with_prefix",
        lambda self, name, prefix, *args, real=URLResolver._reverse_with_prefix, **kwargs: (
            f"/patched/{args[0]}/"
            if (name, len(args)) == ("int", 1)
            else real(self, name, prefix, *args, **kwargs)
        ),
    )
    report = build_sitemaps()
    assert (report.ok, locs()) == (True, [f"{HOST}/patched/{key}/" for key in range(1, 11)])


def test_methods_that_disagree_with_their_columns_are_called_and_reported(monkeypatch):
    use(photos=Project(url="f'/{self.product.slug}/{self.pk}/'").load().Section)
    build_sitemaps()
    monkeypatch.setattr(Model, "from_db", classmethod(sitemaps.with_another_slug))
    report = build_sitemaps()
    assert (report.ok, locs()[0]) == (True, f"{HOST}/patched/1/")
    (warning,) = report.warnings
    assert warning.startswith(f"photos: location() gives '{locs()[0]}' for pk=")


def test_a_worker_whose_methods_disagree_says_so(configure):
    configure(SITEMAPS="tests.testapp.sitemaps.two_faced")
    done = finish(start_build("--workers", "2"))
    assert (done.status, locs()) == (0, [f"{HOST}/patched/"])
    assert done.err.count("products: location() gives 'https://shop.test/patched/'") == 1


class Listing(Sitemap):
    def items(self):
        return Photo.objects.all()

    def get_urls(self, page=1, site=None, protocol=None):
        return []


@pytest.mark.usefixtures("watched_storage")
def test_explain_names_the_first_obstacle_and_builds_nothing():
    use(
        declared=sitemaps.DeclaredProducts,
        off=sitemaps.Products,
        pictured=type("Pictured", (sitemaps.Products,), {"infer_columns": True}),
        ranked=Project(section="priority = lambda self, row: min(row.pk, 1)").load().Section,
        sliced=Project(rows="[:5]").load().Section,
        regex=Project(url="reverse('regex', args=[self.alt])").load().Section,
        listing=Listing,
        batched=type("Batched", (Listing,), {"batched": True}),
    )
    result = command("build_sitemaps", "--explain")
    assert result.out.replace("\n  Not faster because", " |").replace("\n   ", "").splitlines() == [
        "declared: columns, as declared",
        "off: instances, by key | infer_columns is False. Remove infer_columns = False.",
        "pictured: columns, inferred from location(), lastmod(), images()",
        "ranked: columns, inferred from location(), priority()",
        "sliced: instances, whole"
        ' | it queries testapp_product for each row. Add select_related("product") to items().'
        " | items() cannot be read by primary key.",
        "regex: columns, inferred from location()",
        "listing: get_urls(), page by page"
        " | it may look at the whole page. If it treats every row alone, set batched = True.",
        "batched: get_urls(), by key | get_urls() is run for every row.",
    ]
    assert (result.status, stored_files()) == (0, set())
    assert (Build.objects.count(), Section.objects.count()) == (0, 0)


def test_explain_takes_a_site_and_sections_and_reads_in_their_context(configure):
    configure(SITES={"outlet": {"BASE_URL": "https://outlet.test"}})
    by_site = Project(
        url="f'/{self.pk}/'",
        before="from suave_sitemap_django.sitemaps import current_site",
        section="infer_columns = property(lambda self: current_site().name == 'outlet')",
    )
    use(photos=by_site.load().Section, about=sitemaps.About)
    outlet = "outlet/photos: columns, inferred from location()\n"
    assert command("build_sitemaps", "photos", "--explain", "--site=outlet").out == outlet
    main = "photos: instances, by key\n  Not faster because infer_columns is False.\n"
    main += "    Remove infer_columns = False.\n"
    assert command("build_sitemaps", "photos", "--explain").out == main + outlet


def test_explain_goes_on_after_a_broken_section_and_then_fails():
    use(broken=Project(rows=".filter(1 / 0)").load().Section, declared=sitemaps.DeclaredProducts)
    result = command("build_sitemaps", "--explain")
    assert (result.status, result.out.splitlines()[1]) == (1, "declared: columns, as declared")
    assert "broken: cannot be read. ZeroDivisionError" in result.out


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [("nothing", "Unknown section"), ("--site=none", "Unknown site"), ("--force", "combined")],
)
def test_explain_refuses(argument, complaint):
    result = command("build_sitemaps", "--explain", argument)
    assert (result.status, complaint in result.err) == (1, True)


def test_explain_goes_on_after_a_query_that_fails():
    broken = Project(rows=".extra(where=['no_such_column'])").load().Section
    use(broken=broken, declared=sitemaps.DeclaredProducts)
    result = command("build_sitemaps", "--explain")
    assert (result.status, result.out.splitlines()[-1]) == (1, "declared: columns, as declared")


@pytest.mark.parametrize(
    ("rows", "read", "remedy"),
    [
        (Product.objects, lambda row: row.photos.count(), 'prefetch_related("photos")'),
        (Photo.objects, lambda row: row.product, 'select_related("product")'),
        (Photo.objects.only("pk"), lambda row: row.alt, "defer(None)"),
        (
            Product.objects,
            lambda row: Site.objects.filter(pk=row.pk).exists(),
            "django_site for each row",
        ),
        (Photo.objects.select_related("product"), lambda row: row.product, None),
        (Product.objects.prefetch_related("photos"), lambda row: list(row.photos.all()), None),
    ],
)
@pytest.mark.parametrize("members", [{}, {"get_urls": Sitemap.get_urls}], ids=["", "get_urls"])
def test_explain_finds_a_query_for_each_row(rows, read, remedy, members):
    def location(self, row):
        return f"/{row.pk}/{bool(read(row))}"

    way = explained(
        a=section(rows.order_by("pk"), location=location, infer_columns=False, **members)
    )["a"]
    assert (remedy or "") in way
    assert ("for each row" in way) == bool(remedy)


@pytest.mark.parametrize(
    ("package", "project"),
    [
        ("model_utils", Project(photo="tracker = model_utils.FieldTracker()")),
        ("model_utils", Project(product="tracker = model_utils.FieldTracker(['slug', 'maker'])")),
        ("imagekit.specs.sourcegroups", Project()),
        (
            "safedelete.queryset",
            Project(
                photo="Rows = safedelete.queryset.SafeDeleteQueryset\n"
                "objects = models.Manager.from_queryset(Rows)()"
            ),
        ),
    ],
)
def test_what_other_packages_add_to_a_model_is_no_obstacle(package, project):
    need_module(package)
    photos = (project + Project(before=f"import {package}")).load().Section
    assert explained(photos=photos) == {"photos": "columns, inferred from location()"}
    hold_to_the_real_methods({"photos": photos})


def test_flat_pages_need_no_instances():
    FlatPage.objects.create(url="/about us/").sites.add(1)
    assert explained(pages=FlatPageSitemap)["pages"].startswith("columns, inferred")
    assert hold_to_the_real_methods({"pages": FlatPageSitemap}) == 1
