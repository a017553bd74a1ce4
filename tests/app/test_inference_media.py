"""images(), videos() and get_languages_for_item() give on light rows what instances would."""

import random

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.reading import rows as loading
from tests.support.effort import examples
from tests.support.generated import Project, add_rows
from tests.support.shop import HOST, crawl, entries, problems, section, use, written
from tests.testapp.models import Maker, Photo, Placing, Product, Shelf, Work

from .test_inference import explained, not_inferred
from .test_selection import select


@pytest.fixture(autouse=True)
def _rows(configure):
    configure(ROWS_PER_SHARD=100, MAX_BAD_ROWS=1, MAX_SHRINK=1)
    add_rows()
    names = ["a.jpg", "b.jpg", "c/d.jpg", "e.jpg", "", "é &.jpg", "f.jpg", "a.jpg", "g.jpg", "h"]
    for key, name in enumerate(names, start=1):
        Photo.everything.filter(pk=key).update(file=name, hidden=key in (3, 9))
    Product.objects.filter(pk__in=[1, 4]).update(cover="cover.jpg")
    for product in Product.objects.all():
        product.stockists.set([2, 1][: product.pk % 3])


def of_products(images, rows="", more="", **places):
    source = f"def items(self):\n    return Product.objects.order_by('pk'){rows}\n"
    source += "def location(self, row):\n    return f'/{row.pk}/'\n"
    source += f"def images(self, row):\n    {images}\n{more}"
    ordered = Project(photo="Meta.ordering = ['pk']", maker="Meta.ordering = ['pk']")
    return ordered + Project(section=source, **places)


def assert_the_same(sections, describe=str):
    use(**sections, **{f"{name}_": not_inferred(each) for name, each in sections.items()})
    report = build_sitemaps()
    assert report.warnings == []
    reports, files = {each.section: each for each in report.sections}, crawl()
    for name in sections:
        ours, plain = (files[f"sitemap-{each}-1.xml.gz"].xml for each in (name, f"{name}_"))
        assert ours == plain, describe(name)
        assert reports[name].problems == reports[f"{name}_"].problems, describe(name)


EACH_PHOTO = "return [{'loc': p.file.url, 'title': p.alt} for p in row.photos.all()]"
IMAGES = [
    EACH_PHOTO,
    "return [{'loc': p.file, 'caption': p.label} for p in row.photos.all() if p.position >= 0]",
    "return [p.file for p in row.photos.all()]",
    "return [f'/x/{p.file.name}?{p.maker.logo}' for p in row.photos.all() if p.maker]",
    "for p in row.photos.all():\n        yield SitemapImage(loc=HOST + p.file.url)",
    "photos = row.photos.all()\n    return [p.file.url for p in photos] if photos else row.cover",
    "return [f'/{m.pk}-{m.logo}.png' for m in row.stockists.all()]",
    "return [p.file for m in row.stockists.all() for p in m.photos.all()]",
    "return [p.file for p in row.maker.photos.all()]",
    "return [f'/{other.pk}.png' for other in row.maker.stocked.all() if other.pk == 2]",
    "return [self.request.build_absolute_uri(p.file.url) for p in row.photos.all()]",
    "return row.cover.url",
]
MORE = [
    "",
    "",
    "def videos(self, row):\n    return [{'content_loc': p.file.url, 'thumbnail': row.cover, "
    "'title': p.alt, 'description': 'A', 'duration': p.position, 'publication_date': row.updated} "
    "for p in row.photos.all()]",
    "i18n = alternates = x_default = True\ndef get_languages_for_item(self, row):\n"
    "    return [['de', 'en'][p.position] for p in row.photos.all()] or ['de']",
]
PREFETCHES = [
    "",
    ".prefetch_related('photos', 'stockists')",
    ".prefetch_related(Prefetch('photos', Photo.objects.order_by('-position', '-pk')))",
    ".prefetch_related(Prefetch('photos', Photo.objects.filter(maker=1).reverse()))",
    ".prefetch_related(Prefetch('photos', Photo.objects.select_related('maker')))",
    ".prefetch_related(Prefetch('photos', Photo.objects.filter(pk=1), 'first'))",
    ".prefetch_related(Prefetch('stockists', Maker.objects.filter(stocked__rank=1)))",
    ".filter(photos__position=1).distinct()",
]
PHOTOS = [
    "",
    "Meta.ordering = ['-alt', 'pk']",
    "Meta.ordering = ['maker__logo', '-pk']",
    "class Visible(models.Manager):\n    def get_queryset(self):\n"
    "        return super().get_queryset().filter(hidden=False)\nobjects = Visible()",
]
EDITS = [
    lambda: Photo.everything.filter(pk__in=[2, 6]).update(file="new.jpg", alt="new"),
    lambda: Photo.everything.filter(pk__in=[1, 4]).update(hidden=True, position=1),
    lambda: Photo.everything.filter(pk=8).update(product=2),
    lambda: Photo.everything.filter(pk=7).delete(),
    lambda: Maker.objects.filter(pk=1).update(logo="ash"),
    lambda: Product.objects.get(pk=1).stockists.set([1]),
]


@pytest.mark.parametrize("seed", range(examples(10) // 2))
def test_generated_methods_over_relations(seed):
    chance = random.Random(seed)
    projects = {
        f"s{number}": of_products(
            images,
            chance.choice(PREFETCHES),
            chance.choice(MORE),
            photo=chance.choice(PHOTOS),
            before=f"HOST = {HOST!r}",
        )
        for number, images in enumerate(IMAGES)
    }
    sections = {name: project.load().Section for name, project in projects.items()}
    assert sum(way.startswith("columns") for way in explained(**sections).values()) >= 8
    for edit in [lambda: None, *chance.sample(EDITS, 3)]:
        edit()
        assert_the_same(sections, lambda name: projects[name].source)


# By a part of the reason that --explain gives.
NEED_INSTANCES = {
    "`row.photos.filter`": of_products("return [p.file for p in row.photos.filter(position=1)]"),
    "`row.photos.all()[:1]`": of_products("return [p.file for p in row.photos.all()[:1]]"),
    "hand a file on": of_products("return [f'/{p.file.instance.pk}' for p in row.photos.all()]"),
    "follows product": of_products(
        "return [f'/{p.product.own}' for p in row.photos.all()]", ".annotate(own=F('pk'))"
    ),
    "a Prefetch or a manager": of_products(
        "return [f'/{p.maker.logo}' for p in row.photos.all()]",
        ".prefetch_related(Prefetch('photos__maker', Maker.objects.filter(pk=2)))",
    ),
    "a manager may give": of_products(
        EACH_PHOTO,
        photo="class Some(models.Manager):\n    def all(self):\n"
        "        return self.filter(position=1)\nobjects = Some()",
    ),
    "Photo.__init__() may change alt": of_products(
        EACH_PHOTO, photo="def __init__(row, *args):\n    super().__init__(*args)\n    row.alt = ''"
    ),
}


def test_anything_else_on_a_relation_means_instances():
    reasons = {f"s{number}": reason for number, reason in enumerate(NEED_INSTANCES)}
    sections = {name: NEED_INSTANCES[reason].load().Section for name, reason in reasons.items()}
    for name, way in explained(**sections).items():
        assert (way.startswith("instances"), reasons[name] in way) == (True, True), way
    assert_the_same(sections, reasons.get)


def test_a_relation_takes_one_query_for_a_range_and_an_unchanged_range_is_skipped(settings):
    products = of_products(EACH_PHOTO).load().Section
    with CaptureQueriesContext(connection) as queries:
        _, selection = select(products)
    tried = sum("testapp_photo" in query["sql"] for query in queries)
    assert (tried, bool(selection.fingerprint)) == (3 + 1 + 1, True)  # the trial, and the range
    use(products=products)
    build_sitemaps()
    settings.MEDIA_URL = "/moved/"
    assert written(build_sitemaps()) == 1


def test_related_rows_that_are_too_many_to_hold_are_fetched_in_parts(monkeypatch):
    monkeypatch.setattr(loading, "MOST_ROWS_AT_ONCE", 2)
    assert_the_same({"products": of_products(EACH_PHOTO).load().Section})


def test_a_many_to_many_relation_through_another_column():
    works = Work.objects.bulk_create(Work(pk=key, code=f"c{3 - key}") for key in (1, 2))
    shelf = Shelf.objects.create(pk=7)
    Placing.objects.create(shelf=shelf, work=works[1])

    class Works(Sitemap):
        def items(self):
            return Work.objects.order_by("pk")

        def location(self, work):
            return f"/{work.pk}/"

        def images(self, work):
            return [f"/{shelf.pk}.jpg" for shelf in work.shelf_set.all()]

    assert explained(works=Works)["works"].startswith("columns")
    assert build_sitemaps().warnings == []
    assert [[image.loc for image in url.images] for url in entries()] == [[], [f"{HOST}/7.jpg"]]


@pytest.mark.parametrize("infer_columns", [True, False])
def test_a_section_of_ours_may_give_the_images_of_many_rows_at_once(infer_columns):
    asked = []

    def images_by_key(self, keys):
        asked.append(list(keys))
        return [(key, f"/{key}-{n}.jpg", "A") for key in keys for n in range(key)]

    rows = Product.objects.filter(pk__lte=2)
    use(products=section(rows, _images_by_key=images_by_key, infer_columns=infer_columns))
    assert problems(build_sitemaps()) == []
    assert ([len(url.images) for url in entries()], asked) == ([1, 2], [[1, 2]])


def with_a_manager(queryset):
    source = "class Own(models.Manager):\n    def get_queryset(self):\n"
    return f"{source}        return super().get_queryset().{queryset}\nobjects = Own()"


def test_a_manager_that_asks_for_the_language_gives_each_language_its_rows():
    more = "i18n = True\nlocation = lambda self, row: f'/{translation.get_language()}/{row.pk}/'"
    manager = with_a_manager("exclude(alt=translation.get_language())")
    project = of_products(EACH_PHOTO, more=more, photo=manager)
    Photo.everything.filter(pk=6).update(alt="de")
    assert_the_same({"products": project.load().Section})


@pytest.mark.parametrize("queryset", ["filter(stocked=5)", "annotate(uses=Count('stocked'))"])
def test_a_manager_that_joins_the_relation_itself(queryset):
    Product.stockists.through.objects.filter(product__lte=3).delete()
    images = "return [f'/{m.pk}-{getattr(m, \"uses\", 0)}.png' for m in row.stockists.all()]"
    project = of_products(images, maker=with_a_manager(queryset))
    assert_the_same({"products": project.load().Section})


@pytest.mark.parametrize("languages", [["en", "de"], ["de"]])
@pytest.mark.parametrize(
    ("declared", "files"),
    [
        ("'photos', loc=F('file')", "p.file for p in row.photos.all()"),
        (
            "'photos', queryset=Photo.objects, loc=F('file')",
            "p.file for p in row.photos.all()",
        ),
        (
            "'photos__product', loc=F('cover')",
            "p.product.cover for p in row.photos.all()",
        ),
    ],
    ids=["the default", "a given one", "one on the way"],
)
def test_a_manager_of_declared_media_is_asked_in_each_language(declared, files, languages):
    Product.objects.update(cover="cover.jpg")
    Photo.everything.update(file="a.jpg")
    Photo.everything.filter(product=1).update(alt="de")
    more = f"i18n = True\nlanguages = {languages}\n"
    more += "location = lambda self, row: f'/{translation.get_language()}/{row.pk}/'"
    after = "from suave_sitemap_django.sitemaps import Media\n"
    after += f"class Declared(QuerySetSitemap, Section):\n    images = Media({declared})"
    manager = with_a_manager("exclude(alt=translation.get_language())")
    module = of_products(f"return [{files}]", more=more, photo=manager, after=after).load()
    use(methods=module.Section, declared=module.Declared)
    assert problems(build_sitemaps()) == []
    files = crawl()
    assert files["sitemap-declared-1.xml.gz"].xml == files["sitemap-methods-1.xml.gz"].xml
    without_images = {url.loc for url in entries() if not url.images}
    assert without_images == {f"{HOST}/de/1/"}
