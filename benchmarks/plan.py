"""What is measured, at which size, and the targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .sizes import last_key

AT_MOST, AT_LEAST = "at most", "at least"
DATABASE, DISK = "database", "disk"
FEWEST_URLS = 2000
"""The table is never smaller."""


@dataclass(frozen=True, eq=False)
class Run:
    label: str
    function: str
    """In this package. It returns figures by their names."""
    arguments: dict
    setup: dict = field(default_factory=dict)
    """What settings.py reads."""
    table: int = FEWEST_URLS
    """The live rows of the table while it runs."""
    storage: str = DATABASE
    repeats: int = 1
    vendors: tuple = ("SQLite", "PostgreSQL")

    @property
    def is_of_small_queries(self):
        return self.function.startswith(("tenants.", "serving."))

    @property
    def needs_media(self):
        if self.function.startswith("real."):
            return "package" not in self.setup
        return self.arguments.get("images") == "photos" or self.function.endswith("with_images")


@dataclass(frozen=True)
class Target:
    """A figure of `run`, divided by that of `over` if there is one."""

    label: str
    run: Run | None
    over: Run | None
    side: str | None = None
    bound: float | None = None
    figure: str = "seconds"
    factor: float = 1
    parts: tuple = ()
    """In place of runs: other targets, whose figures `combine` makes into one."""
    combine: Callable = min


def whole_table(label, function, urls, section="Declared", setup=None, **options):
    arguments = {"urls": urls, **options.pop("arguments", {})}
    return Run(label, function, arguments, {"section": section, **(setup or {})}, urls, **options)


def ours(label, urls, section="Declared", setup=None, repeats=1, **arguments):
    label = f"Ours, {label}"
    return whole_table(
        label, "builds.first", urls, section, setup, repeats=repeats, arguments=arguments
    )


def peer(label, function, urls, section="Plain", app=None, **arguments):
    setup = {"apps": [app] if app else []}
    return whole_table(label, function, urls, section, setup, storage=DISK, arguments=arguments)


def groups(scale):
    """The targets by group. `scale` multiplies every size."""

    def rows(count):
        return max(1, round(count * scale / FEWEST_URLS)) * FEWEST_URLS

    def some(count):
        return max(1, round(count * scale))

    small, million, large = rows(200_000), rows(1_000_000), rows(10_000_000)
    declared = ours("declared", million, repeats=5)
    label = "Ours, declared, nothing changed"
    unchanged = whole_table(label, "builds.nothing_changed", million, repeats=5)
    small_declared = ours("declared", small, repeats=5)
    plain = ours("a class with plain methods", small, "Plain", repeats=5)
    return {
        "packages": [*_packages(rows(20_000)), *_packages(small)],
        "wagtail": [_wagtail_images(rows(20_000))],
        "methods": _methods(small),
        "declared": _declared(declared, unchanged),
        "classes": _classes(small_declared, plain),
        "shapes": _shapes(rows(100_000)),
        "odd": _odd(rows(100_000)),
        "peers": _peers(small_declared, plain),
        "media": _media(small, some(800)),
        "languages": _languages(small_declared),
        "memory": _memory(small, rows(20_000)),
        "checking": _checking(declared),
        "admin": _admin(million),
        "workers": _workers(million),
        "large": _large(declared, large),
        "pages": _pages(declared, unchanged, large),
        "watch": _watch(million, large, rows(20_000), max(3, some(30)), some(10_000)),
        "serving": _serving(some(5000), some(50_000)),
        "sites": _sites(some(2000)),
        "huge": _huge(rows(100_000_000)),
    }


def _real(label, function, urls, case, setup, **arguments):
    """Runs with the same `case` must list the same pages."""
    arguments = {"urls": urls, "case": case, **arguments}
    storage = DISK if function == "view" else DATABASE
    repeats = 2 if urls > 50_000 else 5  # short runs vary more
    return Run(label, f"real.{function}", arguments, setup, urls, storage, repeats=repeats)


def _packages(urls):
    def target(label, runs, bound):
        return Target(f"Its view / ours, {label}, {urls:,} pages", *runs, AT_LEAST, bound)

    def compared(label, bound, package, attach=False, **setup):
        case, setup = "-".join([package, *setup]), {"package": package, **setup}
        view = _real(f"Its view, {label}", "view", urls, case, setup)
        built = _real(f"Ours, {label}", "ours", urls, case, setup, attach=attach)
        return target(label, (view, built), bound)

    oscar = compared("Oscar's products", 2.4, "oscar")
    label = "Oscar's products, as `--explain` declares them"
    declared = _real(
        f"Ours, {label}", "ours", urls, "oscar", {"package": "oscar", "declared": True}
    )
    own_urls = "Wagtail, own `get_sitemap_urls()` and an attachment"
    return [
        compared("Wagtail", 8, "wagtail"),
        compared(own_urls, 1.5, "wagtail", attach=True, own_urls=True),
        compared("django-cms in two languages", 4, "cms"),
        compared("flat pages with a route", 6, "flatpages", route=True),
        compared("flat pages without a route", 6, "flatpages"),
        oscar,
        target(label, (oscar.run, declared), 10),
        _attachment("Wagtail", urls, "wagtail", {"package": "wagtail"}),
    ]


def _wagtail_images(urls):
    view = _real(
        "Its view, Wagtail without images", "view", urls, "wagtail", {"package": "wagtail"}
    )
    setup = {"package": "wagtail", "apps": ["taggit", "wagtail.images"]}
    label = "`PageSitemap`, three images a page"
    built = Run(f"Ours, {label}", "wagtail_images.ours", {"urls": urls}, setup, urls, repeats=2)
    return Target(f"Wagtail's view / {label}, {urls:,} pages", view, built, AT_LEAST, 3)


def _attachment(label, urls, case, setup):
    label = f"{label}, nothing changed"
    one = _real(
        f"Ours, {label}, one attachment", "ours", urls, case, setup, unchanged=True, attach=True
    )
    none = _real(f"Ours, {label}", "ours", urls, case, setup, unchanged=True)
    return Target(f"One attachment / none, {label}, {urls:,} pages", one, none, AT_MOST, 1.2)


def _methods(urls):
    def target(label, bound, case, *sections):
        runs = [_real(f"Ours, {each}", "ours", urls, case, {"section": each}) for each in sections]
        return Target(label, *runs, AT_MOST, bound)

    label, setup = "a template with an image tag", {"section": "ImagesByTemplate"}
    return [
        target("`images()` / declared", 2.5, "images", "ImagesByMethod", "WithImages"),
        target("`videos()` / declared", 2, "videos", "VideosByMethod", "VideosDeclared"),
        target(
            "`get_languages_for_item()` / without", 2, "links", "ChosenLanguages", "AllLanguages"
        ),
        _attachment("declared", urls, "plain", {"section": "Declared"}),
        Target(
            f"Django / ours, {label}",
            _real(f"Django, {label}", "view", urls, "images", setup),
            _real(f"Ours, {label}", "ours", urls, "images", setup),
            AT_LEAST,
            1,
        ),
    ]


def _declared(declared, unchanged):
    urls = declared.table
    floor = whole_table("The floor", "floors.pages", urls, storage=DISK, repeats=5)
    one = whole_table("Ours, declared, `objects=[one row]`", "builds.one_row", urls, repeats=3)
    on_disk = replace(declared, setup={"keys": {"STORAGE": "default"}}, storage=DISK)
    small = Run("Ours, three rows", "builds.small", {"urls": 3}, {"last_key": last_key(3)})
    return [
        Target("Queries of a build of three rows", small, None, AT_MOST, 50, "queries"),
        Target("Declared / the floor", declared, floor, AT_MOST, 1.4),
        Target("Nothing changed / the floor", unchanged, floor, AT_MOST, 0.7),
        Target("One row / a full build", one, declared, AT_MOST, 0.15),
        Target("Declared into the database / to disk", declared, on_disk, AT_MOST, 1.2),
    ]


def _classes(declared, plain):
    django = peer("Django, a class with plain methods", "peers.django_views", declared.table)
    return [
        Target("Django / ours, a class with plain methods", django, plain, AT_LEAST, 20),
        Target("Django / declared", django, declared, AT_LEAST, 20),
    ]


# The label, the class in shapes.py, how many of 87 real classes have that shape, and the target.
# Where one count covers two shapes, each has half of it.
SHAPES = [
    ("plain methods", "Plain", 14, None),
    ("`FieldTracker`", "Tracked", 8.5, None),
    ("an `__init__` that remembers a value", "Remembering", 8.5, None),
    ("an `if` and a foreign key", "Branching", 12, 7),
    ("its own `get_urls()`", "OwnGetUrls", 12, None),
    ("`slugify`", "Slugified", 5, 7),
    ("a date's parts", "Dated", 5, 7),
    ("a `re_path`", "Regex", 4.5, 10),
    ("a custom converter", "Converted", 4.5, 10),
    ("`values_list()`", "Tuples", 6, None),
    ("`priority()` and `lastmod()` that compute", "Ranked", 5, None),
    ("a list", "Listed", 2, None),
]


def _of_posts(label, function, urls, setup, arguments=None, **options):
    setup = {**setup, "keys": {"SITEMAPS": "benchmarks.shapes.chosen"}}
    arguments = {"urls": urls, **(arguments or {})}
    return Run(label, f"comparing.{function}", arguments, setup, urls, **options)


def _shapes(urls):
    each = tuple(
        Target(
            f"Django / ours, {label}",
            _of_posts(f"Django, {label}", "django", urls, {"shape": shape}, storage=DISK),
            _of_posts(f"Ours, {label}", "ours", urls, {"shape": shape}, repeats=2),
            bound and AT_LEAST,
            bound,
        )
        for label, shape, _, bound in SHAPES
    )
    weights = [count for _, _, count, _ in SHAPES]

    def mean(figures):
        return math.prod(
            x ** (weight / sum(weights)) for x, weight in zip(figures, weights, strict=True)
        )

    label = "Django / ours, weighted geometric mean"
    return [
        Target(label, None, None, AT_LEAST, 8, parts=each, combine=mean),
        Target("Django / ours, the slowest shape", None, None, AT_LEAST, 2, parts=each),
        *each,
    ]


def _odd(urls):
    def run(label, bad_rows=False, shape="Odd", **setup):
        setup = {"shape": shape, **setup}
        return _of_posts(f"Ours, {label}", "ours", urls, setup, {"bad_rows": bad_rows}, repeats=3)

    def target(label, clean, bound=1.5, **changes):
        odd = run(label, **{k: v for k, v in clean.setup.items() if k != "keys"} | changes)
        return Target(f"{label} / clean data", odd, clean, bound and AT_MOST, bound)

    clean = run("clean data", route="unicode-post")
    regex = run("clean data, a `re_path`", route="regex-post")
    keys = run("clean data, a foreign key", shape="OddKeys")
    return [
        target("1% of slugs refused", clean, slug="refused_slug", bad_rows=True),
        target("1% of slugs refused by a `re_path`", regex, slug="refused_slug", bad_rows=True),
        target("1% of slugs not ASCII", clean, slug="accented_slug"),
        target("All slugs Cyrillic", clean, None, slug="cyrillic_slug"),
        target("1% of dates implausible", clean, date="implausible_date"),
        target("1% of foreign keys NULL", keys, key="null_category", bad_rows=True),
        target("`USE_TZ = False` in New York", clean, use_tz=False, time_zone="America/New_York"),
    ]


def _peers(declared, plain):
    urls = declared.table
    static = peer("django-static-sitemaps", "peers.static_sitemaps", urls, app="static_sitemaps")
    icv = peer("django-icv-sitemaps", "peers.icv", urls, app="icv_sitemaps")

    def icv_with(label, model, **arguments):
        return peer(
            f"{icv.label}, {label}", "peers.icv", urls, app="icv_sitemaps", model=model, **arguments
        )

    icv_images = icv_with("images", "PicturedProduct", images="photos")
    icv_plain = icv_with("`reverse()`", "ReversedProduct")
    icv_slugify = icv_with("`reverse()` and `slugify`", "SlugifiedProduct")
    slugify = ours("a class with `slugify`", urls, "WithSlugify", repeats=2)
    media = ours("images and videos", urls, "WithMedia", repeats=2, images="photos", videos="clips")
    return [
        Target("django-static-sitemaps / declared", static, declared),
        Target("icv / declared", icv, declared, AT_LEAST, 4),
        Target("icv / ours, the same `get_absolute_url()`", icv_plain, plain),
        Target("icv / ours, the same with `slugify`", icv_slugify, slugify),
        Target("icv with images / declared with images and videos", icv_images, media, AT_LEAST, 4),
    ]


def _media(urls, scanned):
    floor = whole_table("The floor, images", "floors.pages_with_images", urls, storage=DISK)
    images = ours("images", urls, "WithImages", repeats=3, images="photos")
    on_s3 = ours("images in S3", urls, "WithImages", {"bucket": True}, repeats=3, images="photos")
    same = replace(
        on_s3, label=f"{on_s3.label}, nothing changed", function="builds.nothing_changed", repeats=1
    )

    def scans(rows):
        setup = {"section": "WithScans", "last_key": last_key(rows)}
        return Run("Ours, 1,000 images a row", "builds.with_scans", {"urls": rows}, setup)

    few = max(1, scanned // 4)
    memory = f"Memory, {scanned} rows of 1,000 images / {few}"
    return [
        Target("Two images a row / their floor", images, replace(floor, repeats=3), AT_MOST, 2),
        Target("Images in S3 / on disk", on_s3, images, AT_MOST, 1.3),
        Target(
            "Unchanged ranges rendered, images in S3", same, None, AT_MOST, 0, "ranges rendered"
        ),
        Target(memory, scans(scanned), scans(few), AT_MOST, 1.5, "megabytes"),
    ]


def _languages(declared):
    linked = ours("two languages, linked", declared.table, "Translated", repeats=5, languages=2)
    label = "A URL with two hreflang links / one without"
    return [Target(label, linked, declared, AT_MOST, 2, factor=1 / 2)]


def _memory(urls, tenth):
    many, few = (
        ours("prefetches and `DEBUG`", each, "Prefetching", {"debug": True}, images="photos")
        for each in (urls, tenth)
    )
    label = "Memory with `DEBUG` / at a tenth of the rows"
    return [Target(label, many, few, AT_MOST, 1.2, "megabytes")]


def _checking(declared):
    check = whole_table("`check_sitemaps`", "builds.check", declared.table)
    return [
        Target("`check_sitemaps` / a first build", check, declared, AT_MOST, 5),
        Target("Megabytes of `check_sitemaps`", check, None, AT_MOST, 300, "megabytes"),
    ]


def _admin(urls):
    run = whole_table("A look-up in the admin", "admin.look_up", urls)
    return [Target(f"Seconds for a look-up among {urls:,} URLs", run, None, AT_MOST, 1)]


def _workers(urls):
    one = ours("a class on instances, one worker", urls, "OnInstances")
    two = ours("a class on instances, two workers", urls, "OnInstances", workers=2)
    return [Target("One worker / two", one, two, AT_LEAST, 1.6)]


def _large(declared, urls):
    # Repeated like the smaller build, or only this one would read its table from a cold disk.
    large = ours("declared", urls, repeats=3)
    return [
        Target("Ten times the rows / declared", large, declared, AT_MOST, 11),
        Target(f"Megabytes at {urls:,} URLs", large, None, AT_MOST, 150, "megabytes"),
    ]


def _pages(declared, unchanged, large):
    def changed(label, kind, urls, repeats=3):
        options = {"repeats": repeats, "arguments": {"kind": kind}}
        return whole_table(f"Ours, declared, {label}", "pages.all_changed", urls, **options)

    urls = declared.table
    label = "1,000 exact and 20 wildcard exclusions"
    excluding = whole_table(f"Ours, declared, {label}", "pages.with_exclusions", urls, repeats=3)
    again = replace(
        excluding,
        label=f"{excluding.label}, nothing changed",
        arguments={"urls": urls, "unchanged": True},
    )
    pattern = whole_table("A pattern comes and goes", "pages.pattern_comes_and_goes", FEWEST_URLS)
    modified = changed("every page modified", "modified", urls)
    moved = changed("every address new", "added", urls)
    many = changed("every address new", "added", large, repeats=1)
    gone = whole_table(
        "From an exclusion to its page being gone",
        "pages.exclusion_to_gone",
        urls,
        setup={"keys": {"WATCH": ["benchmarks.Product"]}},
        vendors=("PostgreSQL",),
    )
    return [
        Target(f"{label} / none", excluding, declared, AT_MOST, 1.5),
        Target("The same, nothing changed", again, unchanged, AT_MOST, 1.1),
        Target("Queries of your tables for a pattern", pattern, None, AT_MOST, 0, "queries"),
        Target("Every page modified / a first build", modified, declared, AT_MOST, 2.5),
        Target("Every address new / a first build", moved, declared, AT_MOST, 2.5),
        Target(f"Seconds until an excluded page is gone, {urls:,} URLs", gone, None, AT_MOST, 1.5),
        Target(f"Megabytes when {large:,} pages change", many, None, AT_MOST, 150, "megabytes"),
    ]


def _huge(urls):
    run = ours("declared", urls, setup={"no_bodies": True})
    return [Target(f"Megabytes at {urls:,} URLs", run, None, AT_MOST, 150, "megabytes")]


def _watch(million, large, few, seconds, turns):
    def watching(label, function, urls, vendors=("PostgreSQL",), keys=(), **arguments):
        # A short grace period, so that files outlive it within the run.
        watch = ["benchmarks.Product", "benchmarks.Photo.product"]
        setup = {"keys": {"WATCH": watch, "GRACE_SECONDS": 5, **dict(keys)}}
        return whole_table(label, function, urls, setup=setup, arguments=arguments, vendors=vendors)

    def log(label, **keys):
        run = watching(label, "watching.log_of_an_edit", few, keys=keys, total=seconds)
        return Target(f"Kilobytes of log for an edit, {label}", run, None, figure="kilobytes")

    label = "From commit to served, 95th percentile"
    live = [watching(label, "watching.edits", urls, seconds=seconds) for urls in (million, large)]
    loop = watching(f"{turns:,} turns of the watcher", "watching.turns", few, total=turns)
    servers, label = ("PostgreSQL", "MariaDB"), f"{label}, beside an open transaction"
    beside = watching(label, "watching.edits_beside_an_import", million, servers, seconds=seconds)
    cascade = watching("A cascading delete", "watching.cascade", few, ("SQLite", *servers))
    return [
        Target("Seconds to served beside an open transaction", beside, None, AT_MOST, 2),
        Target(
            "Queries to delete 1,000 products, 10,000 photos",
            cascade,
            None,
            AT_MOST,
            200,
            "queries",
        ),
        log("by default"),
        log("shards on disk", STORAGE="default"),
        log("1,000 rows to a shard", ROWS_PER_SHARD=1000),
        *(Target(f"Seconds to served at {r.table:,} URLs", r, None, AT_MOST, 2) for r in live),
        Target("Bytes stored / published", live[0], None, AT_MOST, 2, "stored"),
        Target("INSERTs added to a `save()`", loop, None, AT_MOST, 1, "added queries"),
        Target("Queries of an idle turn", loop, None, AT_MOST, 1, "idle queries"),
        Target(f"Memory after {turns:,} turns / after 100", loop, None, AT_MOST, 1.1, "growth"),
    ]


def _serving(shards, parsed):
    def index(urls):
        setup = {"last_key": last_key(urls), "keys": {"ROWS_PER_SHARD": 1}}
        table = FEWEST_URLS * (1 + shards // FEWEST_URLS)
        label = f"A 304 for an index of {urls:,} shards"
        return Run(label, "serving.index_not_modified", {"urls": urls}, setup, table)

    def parse(urls):
        return Run(f"`parse_sitemap`, {urls:,} URLs", "parsing.parse", {"count": urls}, storage="")

    few = max(1, shards // 50)
    many = index(shards)
    web, bare = (
        Run(f"A web process {word} the app", "serving.web_process", {"with_app": word == "with"})
        for word in ("with", "without")
    )
    return [
        Target("A web process's memory / without the app", web, bare, figure="megabytes"),
        Target(f"A 304 for the index, {shards:,} shards / {few}", many, index(few), AT_MOST, 1.5),
        Target("Queries of a view", many, None, AT_MOST, 2, "queries"),
        Target("Parsing ten times the URLs", parse(parsed), parse(max(1, parsed // 10))),
    ]


def _sites(count):
    keys = {"SITES": "benchmarks.tenants.sites", "SITEMAPS": "benchmarks.sitemaps.of_a_tenant"}

    def run(label, function, sites, **arguments):
        label = f"{label}, {sites:,} site{'s' * (sites > 1)}"
        return Run(label, f"tenants.{function}", {"count": sites, **arguments}, {"keys": keys})

    def target(label, function, few, bound):
        runs = run(label, function, count), run(label, function, few)
        return Target(f"{label}, {count:,} sites / {few}", *runs, AT_MOST, bound)

    request = target("A request", "request", 1, 1.2)
    pattern = run("A pattern for one host", "one_change", max(1, count // 4), by_pattern=True)
    edit = run("One marked edit", "one_change", max(1, count // 4), by_pattern=False)
    return [
        Target(f"{pattern.label} / one marked edit", pattern, edit, AT_MOST, 3),
        target("Nothing changed", "nothing_changed", max(1, count // 10), 11),
        target("`--site` for one", "one_site", max(1, count // 100), 1.5),
        request,
        Target(f"Queries of a request, {count:,} sites", request.run, None, AT_MOST, 2, "queries"),
    ]
