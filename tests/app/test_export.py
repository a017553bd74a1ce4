import gzip
import random
import shutil
import signal
import subprocess
from itertools import count, product

import pytest
from django.core import checks, serializers
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django import watcher as watch
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from suave_sitemap_django.models import Build, Export, ExportedFile, Lease, Shard
from suave_sitemap_django.outputs import export_folder
from suave_sitemap_django.outputs import indexnow as posting
from suave_sitemap_django.published.site import PublishedSite
from tests.support.effort import slow
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    add_products,
    command,
    finish,
    let_time_pass,
    locs,
    product_urls,
    section,
    start,
    use,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products
from tests.testapp.storages import Watched

KEYS = range(1, 8)
OWNER = "sitemap-owner.txt"
GERMAN = {"de": {"BASE_URL": "https://de.shop.test"}}


@pytest.fixture(autouse=True)
def public(_shop, configure, store_in, tmp_path):
    """The shards are in the database, so `Watched` sees only the export."""
    folder = tmp_path / "public"
    store_in("tests.testapp.storages.Watched", alias="public", location=str(folder))
    configure(STORAGE=None, EXPORT={"STORAGE": "public"})
    add_products(*KEYS)
    return folder


def listed(folder):
    return [entry.loc for entry in parse_sitemap_index((folder / "sitemap.xml").read_bytes())]


def exported(folder):
    files = [folder / url.rpartition("/")[2] for url in listed(folder)]
    return [url.loc for file in files for url in parse_sitemap(gzip.decompress(file.read_bytes()))]


def names(folder):
    return {file.name for file in folder.iterdir()} - {OWNER}


def files(*numbers):
    shards = (f"sitemap-products-{number}.xml.gz" for number in numbers)
    return {"sitemap.xml", "sitemap-products.xml", *shards}


def writes():
    return Watched.calls.count("save")


def fail_after(allowed):
    saves = count()
    Watched.hook = lambda call: call == "before save" and next(saves) >= allowed and 1 / 0


def test_the_files_are_those_that_the_views_serve(public, client, configure):
    configure(EXTRA_SITEMAPS=["/blog.xml"])
    assert build_sitemaps().ok
    assert names(public) == files(1, 2, 3)
    for name in names(public):
        assert (public / name).read_bytes() == client.get(f"/{name}").content
    assert_valid((public / "sitemap.xml").read_bytes())


@pytest.mark.parametrize("name", ["blog.posts", "Café au lait"])
def test_a_section_whose_name_is_no_slug_keeps_the_url_that_django_gave_it(public, client, name):
    use(**{name: Products})
    build_sitemaps()
    assert (public / f"sitemap-{name}.xml").read_bytes() == client.get("/sitemap.xml").content
    assert command("check_sitemaps").status == 0


def test_the_name_of_a_section_never_leads_out_of_the_folder(public):
    use(**{"a/../../b": Products})
    assert build_sitemaps().ok
    assert len(list(public.parent.rglob("*.xml"))) == len(list(public.glob("*.xml"))) == 2


def test_the_check_finds_a_sections_exported_index_that_is_lost(public):
    build_sitemaps()
    (public / "sitemap-products.xml").unlink()
    assert f"{HOST}/sitemap-products.xml: SITEMAP.STORAGE_FAILED" in command("check_sitemaps").out


def test_only_what_changed_is_written_also_within_one_second(public):
    build_sitemaps()
    for slug in ("oak", "ash", "elm"):
        Product.objects.filter(pk=4).update(slug=slug)
        Watched.calls.clear()
        build_sitemaps(objects=[(Product, 4)])
        assert (exported(public), writes() <= 3) == (locs(), True)
    Watched.calls.clear()
    build_sitemaps(objects=[(Product, 4)])
    assert Watched.calls == []
    build_sitemaps()
    assert writes() == 0


def test_the_queries_for_one_edit_do_not_grow_with_the_shards():
    def queries_for_an_edit(slug):
        build_sitemaps()
        let_time_pass(100)
        build_sitemaps()
        Product.objects.filter(pk=4).update(slug=slug)
        with CaptureQueriesContext(connection) as queries:
            build_sitemaps(objects=[(Product, 4)])
        return sum("_export" in query["sql"] for query in queries)

    few = queries_for_an_edit("oak")
    add_products(*range(8, 100))
    assert queries_for_an_edit("ash") == few


def test_a_shard_whose_pages_are_taken_down_is_deleted_at_once_and_no_other_file(public):
    build_sitemaps()
    (public / "sitemap-archive-2024.xml.gz").touch()
    Product.objects.filter(pk=7).delete()
    build_sitemaps(objects=[(Product, 7)])
    assert exported(public) == product_urls(*range(1, 7))
    assert names(public) == {*files(1, 2), "sitemap-archive-2024.xml.gz"}


def test_the_files_of_a_section_that_has_left_are_deleted_at_once(public):
    use(products=Products, private=section(["/private/"]))
    build_sitemaps()
    use(products=Products)
    build_sitemaps()
    assert names(public) == files(1, 2, 3)


def test_a_site_without_urls_has_no_index(public):
    build_sitemaps()
    Product.objects.all().delete()
    build_sitemaps()
    assert names(public) == set()


def test_the_watcher_exports_and_finishes_a_failed_export_when_nothing_else_happens(
    public, monkeypatch
):
    build_sitemaps()
    Product.objects.filter(pk=7).delete()
    let_time_pass(1000)
    watcher = watch.Watcher(900)
    while watcher.turn():
        pass
    assert (exported(public), names(public)) == (product_urls(*range(1, 7)), files(1, 2))
    Product.objects.update(slug="oak")
    fail_after(0)
    assert not build_sitemaps().ok
    Watched.hook = None
    monkeypatch.setattr(watcher, "_chores_are_due", 0)
    assert not watcher.turn()
    assert exported(public) == product_urls(*range(1, 7), slug="oak")


def test_a_failed_export_gives_status_1_and_any_next_build_finishes_it(public):
    build_sitemaps()
    Product.objects.update(slug="oak")
    fail_after(1)
    done = command("build_sitemaps")
    assert (done.status, done.err.count("SITEMAP.EXPORT_FAILED")) == (1, 1)
    assert Build.objects.latest("pk").status == "failed"
    assert locs() == product_urls(*KEYS, slug="oak") != exported(public)
    Watched.hook = None
    assert build_sitemaps(pending=True).ok
    assert exported(public) == locs()


def test_a_file_whose_write_seemed_to_fail_is_not_trusted(public):
    build_sitemaps()
    Product.objects.update(slug="oak")
    fail_after(1)
    build_sitemaps()
    Watched.hook = None
    Product.objects.update(slug="stool")
    build_sitemaps()
    assert exported(public) == product_urls(*KEYS)


def test_nothing_is_exported_before_the_callers_transaction_commits(public):
    with transaction.atomic():
        build_sitemaps()
        transaction.set_rollback(True)
    with transaction.atomic():
        report = build_sitemaps()
        assert not public.exists()
    assert (report.ok, exported(public)) == (True, product_urls(*KEYS))


def test_a_dry_run_exports_nothing(public):
    build_sitemaps(dry_run=True)
    assert not public.exists()


@pytest.mark.parametrize("stalls_at", range(3))
def test_an_export_that_stalls_while_another_overtakes_it_mends_what_it_wrote(
    public, configure, stalls_at
):
    configure(GRACE_SECONDS=0)
    build_sitemaps()
    let_time_pass(5)
    Product.objects.filter(pk__in=[1, 7]).update(slug="stale")
    saves = count()

    def overtake(call):
        if call == "before save" and next(saves) == stalls_at:
            Lease.objects.update(expires=1)
            Product.objects.filter(pk=7).delete()
            Product.objects.update(slug="fresh")
            assert build_sitemaps().ok

    Watched.hook = overtake
    assert build_sitemaps().ok
    assert exported(public) == product_urls(*range(1, 7), slug="fresh")
    assert names(public) == files(1, 2)


KILLED_EXPORT = """
import os, sys, django
django.setup()
from suave_sitemap_django.api import build_sitemaps
from tests.testapp.storages import Watched, die_at

# Forked for each step, since Django takes a second to start.
for step in sys.stdin:
    if (child := os.fork()) == 0:
        die = die_at(int(step))
        Watched.hook = lambda call: call in ("before save", "save", "delete") and die(call)
        os._exit(0 if build_sitemaps(["products"]).ok else 1)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@slow
def test_a_kill_at_each_write_leaves_an_index_whose_shards_exist(public, configure, for_children):
    configure(GRACE_SECONDS=0)
    builder = start("-c", KILLED_EXPORT, stdin=subprocess.PIPE)
    build_sitemaps(["products"])
    try:
        for step in count():
            # One shard leaves, others change and one is new.
            first = 1 + 3 * step
            Product.objects.filter(pk__lt=first + 3).delete()
            Product.objects.update(slug=f"s{step}")
            add_products(*range(first + 7, first + 10))
            print(step, file=builder.stdin, flush=True)
            status = int(builder.stdout.readline())
            assert exported(public)
            if status == 0:
                break
            assert status == -signal.SIGKILL
            Lease.objects.update(expires=1)
            assert build_sitemaps(pending=True).ok
            assert exported(public) == locs()
            assert names(public) == files(*Shard.objects.values_list("number", flat=True))
    finally:
        finish(builder)
    assert step >= 7


def urls_in(file):
    return {url.loc for url in parse_sitemap(file.read_bytes())}


def urls_by_index(folder):
    """Fails if an index lists a file that is missing."""
    return {
        index.name: {
            url
            for entry in parse_sitemap_index(index.read_bytes())
            for url in urls_in(folder / entry.loc.rpartition("/")[2])
        }
        for index in folder.glob("*.xml")
    }


def build_and_check_each_step(folder, stop_at=None):
    """Returns the names that the folder had at any step. The storage goes down at `stop_at`."""
    states, seen = [urls_by_index(folder)], set()

    def look(call):
        if call in ("before save", "delete"):  # so after the write or delete before this one
            states.append(urls_by_index(folder))
            seen.update(names(folder))
            if stop_at is not None and len(states) > stop_at:
                raise OSError("the storage is down")

    Watched.hook = look
    report = build_sitemaps()
    Watched.hook = None
    assert stop_at is not None or report.ok
    states.append(urls_by_index(folder))
    new = {"sitemap.xml": set(locs())} if report.errors else states[-1]
    for index in states[0].keys() & new.keys():
        staying = states[0][index] & new[index]
        for step, state in enumerate(states):
            assert staying <= state[index], (index, step)
    if not report.errors:
        fetchable = set().union(*map(urls_in, folder.glob("*.gz")))
        assert fetchable == new["sitemap.xml"] == set(locs())
        assert len(list(folder.glob("*.gz"))) == Shard.objects.count()
    return seen


def copies_among(seen):
    return [name for name in seen if name.endswith(".gz") and name.count(".") > 2]


@pytest.mark.parametrize("most_tracked", [export_folder.MAX_TRACKED_URLS, 0])
def test_pages_stay_listed_while_a_shard_splits_and_while_shards_merge(
    public, monkeypatch, most_tracked
):
    monkeypatch.setattr(export_folder, "MAX_TRACKED_URLS", most_tracked)
    Product.objects.all().delete()
    add_products(*range(10, 100, 10))
    build_sitemaps()
    add_products(*range(1, 10))
    assert copies_among(build_and_check_each_step(public))
    split = Shard.objects.count()
    Product.objects.exclude(pk__in=[1, 5, 9, 30, 90]).delete()
    build_and_check_each_step(public)
    assert Shard.objects.count() < min(split, 5)


def test_pages_stay_listed_while_two_shards_swap_them(public):
    use(a=section(["/1/", "/2/"]), b=section(["/3/", "/4/"]))
    build_sitemaps()
    use(a=section(["/1/", "/4/"]), b=section(["/3/", "/2/"]))
    assert len(copies_among(build_and_check_each_step(public))) == 2


def test_shards_are_not_copied_if_no_page_moves(public):
    build_sitemaps()
    Product.objects.update(slug="oak")
    add_products(8, 9, 10)
    assert copies_among(build_and_check_each_step(public)) == []


@slow
@pytest.mark.parametrize("seed", range(3))
def test_pages_stay_listed_at_each_step_of_any_edits_and_interruptions(public, configure, seed):
    configure(MAX_SHRINK=1)
    build_sitemaps()
    dice, paths, copies = random.Random(seed), [f"/{number}/" for number in range(12)], []
    for _ in range(12):
        first = dice.randrange(1, 30)
        keys = range(first, first + dice.randrange(1, 12))
        rows = Product.objects.filter(pk__in=keys)
        match dice.randrange(4):
            case 0:
                rows.exclude(pk=dice.choice(keys)).delete()
            case 1:
                rows.update(published=dice.random() < 0.5)
            case _:
                add_products(*set(keys).difference(rows.values_list("pk", flat=True)))
        use(
            products=Products,
            others=section(Product.objects.filter(published=False).order_by("pk")),
            paths=section(dice.sample(paths, dice.randrange(6, 12))),
        )
        stop_at = dice.randrange(1, 14) if dice.random() < 0.6 else None
        copies += copies_among(build_and_check_each_step(public, stop_at))
    build_and_check_each_step(public)
    assert copies


@pytest.mark.parametrize("stop_at", range(1, 9))
def test_pages_stay_listed_while_an_interrupted_split_is_finished(public, stop_at):
    Product.objects.all().delete()
    add_products(10, 20, 30, 40)
    build_sitemaps()
    add_products(1, 2, 3, 4)
    build_and_check_each_step(public, stop_at)
    build_and_check_each_step(public)


@pytest.mark.parametrize(
    ("name", "kept_bytes"),
    [
        *product(
            ["sitemap-products-2.xml.gz", "sitemap-products.xml", "sitemap.xml"], [None, 0, 40]
        ),
        (OWNER, 0),
    ],
)
def test_a_full_build_mends_a_file_that_is_lost_or_cut_short(public, name, kept_bytes):
    build_sitemaps()
    whole = (public / name).read_bytes()
    (public / name).unlink()
    if kept_bytes is not None:
        (public / name).write_bytes(whole[:kept_bytes])
    Watched.calls.clear()
    assert build_sitemaps().ok
    assert (public / name).read_bytes() == whole
    assert writes() == 1 or not name.endswith(".gz")


def test_a_full_build_writes_a_lost_folder_again(public):
    build_sitemaps()
    shutil.rmtree(public)
    build_sitemaps()
    assert exported(public) == locs()


def test_an_export_that_is_newer_than_a_restored_database_is_replaced(public, configure):
    configure(GRACE_SECONDS=0)
    build_sitemaps()
    let_time_pass(5)
    state = [model for model in Shard._meta.app_config.get_models() if model is not Lease]
    backup = serializers.serialize("json", [row for each in state for row in each.objects.all()])
    Product.objects.update(slug="oak")
    add_products(8, 9, 10)
    use(products=Products, later=section(["/later/"]))
    build_sitemaps()
    use(products=Products)
    with transaction.atomic(), connection.constraint_checks_disabled():
        Product.objects.filter(pk__gt=7).delete()
        Product.objects.update(slug="stool")
        for model in state:
            model.objects.all().delete()
        for row in serializers.deserialize("json", backup):
            type(row.object).objects.bulk_create([row.object])
    assert build_sitemaps().ok
    assert (exported(public), names(public)) == (product_urls(*KEYS), files(1, 2, 3))


def test_anothers_export_is_not_touched_without_force(public, configure):
    build_sitemaps()
    before = {file: file.read_bytes() for file in public.iterdir()}
    configure(BASE_URL="https://staging.test", GRACE_SECONDS=0)
    Product.objects.filter(pk=7).delete()
    done = command("build_sitemaps")
    assert (done.status, "--force" in done.err) == (1, True)
    assert {file: file.read_bytes() for file in public.iterdir()} == before
    assert build_sitemaps(force=True).ok
    assert (exported(public), names(public)) == (locs(), files(1, 2))
    assert build_sitemaps().ok


def test_a_copy_of_the_database_does_not_remove_the_originals_sites(public, configure):
    configure(SITES=GERMAN, GRACE_SECONDS=0)
    build_sitemaps()
    configure(BASE_URL="https://staging.test", SITES={}, EXPORT=None)
    assert build_sitemaps(force=True).ok
    assert names(public / "de.shop.test") == files(1, 2, 3)
    assert exported(public) == product_urls(*KEYS)
    assert not Export.objects.exists()


def test_a_further_site_has_a_folder_which_goes_when_it_moves_or_leaves(public, configure):
    configure(SITES=GERMAN)
    build_sitemaps()
    assert listed(public / "de.shop.test")[0] == "https://de.shop.test/sitemap-products-1.xml.gz"
    assert exported(public / "de.shop.test") == locs("de.shop.test")
    configure(SITES={"de": {"BASE_URL": "https://shop.de.test"}})
    build_sitemaps()
    assert not (public / "de.shop.test").exists()
    assert exported(public / "shop.de.test") == locs("shop.de.test")
    configure(SITES={})
    build_sitemaps()
    assert names(public) == files(1, 2, 3)
    assert (Export.objects.count(), ExportedFile.objects.count()) == (1, 5)


def test_a_renamed_site_keeps_its_files(public, configure):
    configure(SITES=GERMAN, GRACE_SECONDS=0)
    build_sitemaps()
    configure(SITES={"german": GERMAN["de"]})
    assert build_sitemaps().ok
    assert exported(public / "de.shop.test") == locs("de.shop.test")


def test_a_renamed_alias_keeps_its_files(public, configure, store_in):
    build_sitemaps()
    store_in("tests.testapp.storages.Watched", alias="renamed", location=str(public))
    configure(EXPORT={"STORAGE": "renamed"}, GRACE_SECONDS=0)
    assert build_sitemaps().ok
    assert exported(public) == locs()


def test_each_site_is_exported_before_the_next_is_read(public, configure):
    seen = []

    class Looking(Products):
        def items(self):
            seen.append(len(list(public.rglob("sitemap.xml"))))
            return super().items()

    use(products=Looking)
    configure(SITES=GERMAN)
    build_sitemaps()
    assert (seen[0], seen[-1]) == (0, 1)


def test_the_queries_grow_in_step_with_the_sites(configure):
    def queries_for(sites):
        configure(SITES={f"s{n}": {"BASE_URL": f"https://s{n}.test"} for n in range(sites)})
        build_sitemaps()
        with CaptureQueriesContext(connection) as queries:
            build_sitemaps()
        return sum("_export" in query["sql"] for query in queries)

    one, two, five = map(queries_for, (1, 2, 5))
    assert five - two == 3 * (two - one)


def test_url_says_where_the_files_are_served(public, configure, settings, client):
    settings.ROOT_URLCONF = "tests.testapp.bare_urls"
    own = {"BASE_URL": "https://fr.test", "EXPORT": {"STORAGE": "public", "URL": "https://c.test"}}
    configure(EXPORT={"STORAGE": "public", "URL": "https://cdn.test/m"}, SITES=GERMAN | {"fr": own})
    build_sitemaps()
    for published, folder, root in zip(
        PublishedSite.all(),
        (public, public / "de.shop.test", public / "fr.test"),
        ("https://cdn.test/m/", "https://cdn.test/m/de.shop.test/", "https://c.test/"),
        strict=True,
    ):
        shard = published.url_of(published.shards()[0], gzipped=False)
        assert listed(folder)[0] == shard == f"{root}sitemap-products-1.xml.gz"
        robots = client.get("/robots.txt", headers={"host": published.site.host})
        assert robots.text.endswith(f"Sitemap: {root}sitemap.xml\n")
    assert exported(public) == product_urls(*KEYS)
    assert command("check_sitemaps").status == 0


def test_the_indexnow_key_is_exported_and_an_old_one_goes(public, configure, monkeypatch):
    monkeypatch.setattr(posting, "_post", lambda *request: None)
    for key in ("old-key-1", "new-key-2"):
        configure(INDEXNOW={"KEY": key, "ENDPOINT": "http://127.0.0.1/"}, GRACE_SECONDS=0)
        build_sitemaps()
    assert names(public) - files(1, 2, 3) == {"new-key-2.txt"}
    assert (public / "new-key-2.txt").read_text() == "new-key-2"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, []),
        ({"EXPORT": None}, ["W001"]),
        ({"EXPORT": {"STORAGE": "unknown"}}, ["E012"]),
        ({"EXPORT": {"STORAGE": "public", "URL": "https://cdn.test/maps/"}}, []),
        ({"EXPORT": {"STORAGE": "public", "URL": f"{HOST}/maps/"}}, ["W002"]),
        (
            {
                "EXPORT": {"STORAGE": "public", "URL": "https://cdn.test"},
                "INDEXNOW": {"KEY": "12345678"},
            },
            ["W002"],
        ),
    ],
)
def test_the_checks_of_a_project_without_our_urls(configure, settings, keys, expected):
    settings.ROOT_URLCONF = "tests.testapp.bare_urls"
    configure(**keys)
    assert [each.id[-4:] for each in checks.run_checks(tags=["suave_sitemap"])] == expected


def test_the_export_of_a_site_that_has_left_with_its_alias_is_forgotten(configure, settings):
    configure(EXPORT=None, SITES={"de": GERMAN["de"] | {"EXPORT": {"STORAGE": "public"}}})
    build_sitemaps()
    configure(SITES={})
    settings.STORAGES = {k: v for k, v in settings.STORAGES.items() if k != "public"}
    assert (build_sitemaps().ok, Export.objects.count()) == (True, 0)


def test_the_exported_index_has_the_script_prefix_of_the_served_one(public, settings, client):
    settings.FORCE_SCRIPT_NAME = "/shop"
    build_sitemaps()
    assert listed(public)[0] == f"{HOST}/shop/sitemap-products-1.xml.gz"
    assert (public / "sitemap.xml").read_bytes() == client.get("/sitemap.xml").content
