import json
import os
import pty
from contextlib import suppress

import pytest
from django.db import connection

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import Build, Section
from tests.core.samples import refused
from tests.support.shop import (
    add_products,
    command,
    crawl,
    finish,
    locs,
    section,
    start_build,
    stored_files,
    use,
)
from tests.support.telemetry import new_points, outcomes
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products


@pytest.fixture(autouse=True)
def _two_sections():
    add_products(1, 2, 3, 4)
    use(products=Products, about=About)


def test_the_command_prints_a_short_table():
    done = command("build_sitemaps")
    assert [line.split()[:7] for line in done.out.splitlines()] == [
        ["Section", "Outcome", "URLs", "Added", "Removed", "Modified", "Problems"],
        ["products", "updated", "4", "4", "0", "0", "0"],
        ["about", "updated", "1", "1", "0", "0", "0"],
    ]
    assert (done.status, done.err) == (0, "")


def test_json_is_the_report_alone_with_problems_on_standard_error():
    add_products(5, slug="")
    done = command("build_sitemaps", "products", "--json")
    report = json.loads(done.out)
    (products,) = report["sections"]
    assert report["ok"] is True
    assert products.pop("seconds") >= 0
    assert products["problems"][0].pop("reason") in done.err
    assert "NoReverseMatch" in products["problems"][0].pop("traceback")
    assert products == {
        "site": "default",
        "section": "products",
        "outcome": "updated",
        "urls": 4,
        "added": 4,
        "removed": 0,
        "modified": 0,
        "changes": [],
        "unrecorded": 0,
        "shards_written": 2,
        "shards_unchanged": 0,
        "shards_retired": 0,
        "problems": [
            {"code": "SITEMAP.ROW_FAILED", "model": "testapp.Product", "pk": "5", "url": None}
        ],
        "problem_count": 1,
    }


def test_verbosity_0_prints_only_problems():
    assert vars(command("build_sitemaps", "-v0")) == {"status": 0, "out": "", "err": ""}
    add_products(5, slug="")
    done = command("build_sitemaps", "-v0")
    assert (done.out, done.err[:14]) == ("", "products pk=5:")


def test_problems_of_one_kind_are_printed_together_and_in_full_with_v2(configure):
    configure(ROWS_PER_SHARD=700)
    add_products(*range(5, 1401))
    add_products(1401, slug="")
    use(products=section(Product.objects.all(), changefreq=lambda self, row: self.items))
    lines = command("build_sitemaps").err.splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        *([f"products pk={key}", "SITEMAP.INVALID_CHANGE_FREQ"] for key in (1, 2, 3)),
        ["products", "SITEMAP.INVALID_CHANGE_FREQ"],
        ["products pk=1401", "SITEMAP.ROW_FAILED"],
    ]
    assert lines[3].endswith("1,400 in all. -v 2 lists them.")
    assert len(command("build_sitemaps", "-v2").err.splitlines()) == 1401


@pytest.mark.usefixtures("watched_storage")
def test_a_dry_run_reports_and_writes_nothing():
    report = json.loads(command("build_sitemaps", "--dry-run", "--json").out)
    assert [each["shards_written"] for each in report["sections"]] == [2, 1]
    assert (stored_files(), Section.objects.count(), Build.objects.count()) == (set(), 0, 0)


@pytest.mark.usefixtures("watched_storage")
def test_strict_publishes_nothing_when_there_is_any_problem():
    assert command("build_sitemaps", "--strict").status == 0
    before, files = crawl(), stored_files()
    Product.objects.update(slug="new")
    use(products=Products, other=section(["/a/"], priority=2))
    done = command("build_sitemaps", "--strict")
    assert (done.status, crawl(), stored_files()) == (1, before, files)
    assert "Nothing was published" in done.err


def test_named_sections_are_the_only_ones_built():
    command("build_sitemaps", "about")
    assert len(locs()) == 1


def test_an_unknown_section_lists_the_known_ones():
    done = command("build_sitemaps", "prodcuts")
    assert (done.status, done.err) == (
        1,
        "Unknown section 'prodcuts'. The sections are: products, about.",
    )


def test_progress_shows_on_a_terminal_and_no_control_codes_off_one(for_children):
    ours, theirs = pty.openpty()
    build = start_build(stdout=theirs, environment={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            screen += chunk
    assert finish(build).status == 0
    assert b"\x1b[" in screen
    assert screen.index(b"2/2") < screen.index(b"Outcome")
    piped = finish(start_build(environment={"FORCE_COLOR": "1"}))
    assert "\x1b" not in piped.out + piped.err
    assert "Outcome" in piped.out


def test_a_build_records_its_duration_and_outcome():
    new_points()
    build_sitemaps()
    assert outcomes("build") == {"success": 1}
    use(broken=section(None))
    build_sitemaps()
    with refused("INVALID_ARGUMENT"):
        build_sitemaps(["unknown"])
    assert outcomes("build") == {"SITEMAP.SECTION_FAILED": 1, "SITEMAP.INVALID_ARGUMENT": 1}


def test_the_history_is_bounded():
    for _ in range(52):
        build_sitemaps(["about"])
    assert Build.objects.count() == 50


def test_a_database_without_autocommit_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "AUTOCOMMIT", False)
    for arguments in ((), ("--watch",)):
        done = command("build_sitemaps", *arguments)
        assert (done.status, '"AUTOCOMMIT": False' in done.err) == (1, True)
