"""What a released version stored opens whole. That version itself writes it, from git."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile

import pytest
from django.conf import settings

from tests.support.effort import slow
from tests.support.needs import ROOT, need

FORMATS = {1: "81b4c9c", 2: "727bb6d", 3: "34cf4be"}


@pytest.fixture(scope="module")
def release(request, tmp_path_factory):
    command = ["git", "archive", FORMATS[request.param], "suave_sitemap_django"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, "the project's git history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture
def project(tmp_path):
    database = dict(settings.DATABASES["default"])
    is_file = database["ENGINE"].endswith("sqlite3")
    name = str(tmp_path / "db.sqlite3") if is_file else f"suave_sitemap_upgrade_{os.getpid()}"
    database |= {"NAME": name, "TEST": {"NAME": name}}

    def run(package, steps, media_root, **keys):
        given = {
            "DATABASES": {"default": database},
            "MEDIA_ROOT": media_root and str(tmp_path / media_root),
            "SUAVE_SITEMAP": {
                "BASE_URL": "https://shop.test",
                "SITEMAPS": "__main__.sitemaps",
                "SITES": {"de": {"BASE_URL": "https://de.shop.test"}},
                "ROWS_PER_SHARD": 4,
                "INDEXNOW": {"KEY": "0123456789abcdef", "ENDPOINT": refusing},
                **keys,
            },
        }
        inherited = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        done = subprocess.run(
            [sys.executable, "-m", "upgrade.project", tmp_path, json.dumps(given), *steps.split()],
            cwd=tmp_path,
            env=inherited | {"PYTHONPATH": os.pathsep.join([str(package), str(ROOT / "tests")])},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refusing = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        yield run
    if not is_file:
        run(ROOT, "destroy", "")


@slow
@pytest.mark.parametrize(
    ("release", "media_root", "keys"),
    [
        *((1, "media", {"STORAGE": "default"}), (1, "media", {}), (1, "", {})),
        *((2, "media", {"STORAGE": "default"}), (3, "media", {"STORAGE": "default"})),
    ],
    ids=[
        "1, an alias",
        "1, STORAGE unset",
        "1, MEDIA_ROOT unset too",
        "2, an alias",
        "3, an alias",
    ],
    indirect=["release"],
)
def test_everything_is_served_after_migrate_and_kept_by_the_next_build(
    release, project, media_root, keys
):
    (old,) = project(release, "create fill look", media_root, **keys)
    steps = "migrate look build look edit build look"
    migrated, report, built, edit_report, edited = project(
        ROOT, steps, media_root, GRACE_SECONDS=0, **keys
    )
    shards = len(old["served"]) - 2
    assert (shards, len(old["files"]), len(old["queue"])) == (24, 26, 4)
    assert migrated["release"] != old["release"]
    assert migrated | {"release": old["release"]} == old

    assert (built["served"], built["queue"]) == (old["served"], old["queue"])
    assert report["ok"]
    assert [p["pk"] for each in report["sections"] for p in each["problems"]] == ["5", "5"]
    written = sum(each["shards_written"] for each in report["sections"])
    if keys:
        assert (written, len(built["files"])) == (0, shards)
    else:  # into the database
        assert (written, built["files"]) == (shards, [])

    assert sum(each["shards_written"] for each in edit_report["sections"]) == 2
    assert edited["served"].keys() == old["served"].keys()


@slow
@pytest.mark.parametrize("release", [2], indirect=True)
def test_a_held_section_waiting_marks_and_a_queue_lose_nothing(release, project):
    keys = {"ROWS_PER_SHARD": 600, "WATCH": ["stock.Random"]}
    (old,) = project(release, "create fill fall mark save look", "", **keys)
    (migrated,) = project(ROOT, "migrate look", "", **keys)
    assert migrated | {"release": old["release"]} == old
    assert len(old["queue"]) == 2 * 1102

    report, built = project(ROOT, "pending look back_to_2", "", **keys)
    numbers = next(each for each in report["sections"] if each["section"] == "numbers")
    assert (numbers["urls"], numbers["problems"][0]["code"]) == (10, "SITEMAP.SHRANK")
    assert set(old["queue"]) < set(built["queue"])
    assert [sum(word in url for url in built["queue"]) for word in ("marked", "saved")] == [2, 2]

    (back,) = project(release, "look", "", **keys)
    assert back["served"] == built["served"]


@slow
@pytest.mark.parametrize("release", [3], indirect=True)
def test_exclusions_a_failure_an_alarm_a_log_and_an_export_lose_nothing(release, project):
    def run(package, steps):
        keys = {"ROWS_PER_SHARD": 600, "WATCH": ["stock.Random"], "EXPORT": {"STORAGE": "public"}}
        return project(package, steps, "", **keys)

    pages = ("/random/r2/", "/named/t6/", "/numbered/n2/", "/named/t4/")

    def excluded_pages_in(seen):
        return [page for page in pages if page in seen["exported"]]

    old, old_seen = run(release, "create fill exclude fall fail look watch_over")
    assert old_seen["health"] == {"state": "failing", "sharp_fall": True}
    assert ("/numbered/n1/" in old_seen["exported"], excluded_pages_in(old_seen)) == (True, [])
    migrated, seen = run(ROOT, "migrate look watch_over")
    assert (migrated | {"release": old["release"]}, seen) == (old, old_seen)

    _, pending, _, built, seen = run(ROOT, "pending look full look watch_over")
    assert (pending["served"], built["served"], seen) == (old["served"], old["served"], old_seen)
    waiting = {url for url in old["queue"] if not url.endswith(pages)}
    assert (len(waiting), waiting <= set(built["queue"])) == (2 * 1102, True)

    run(release, "save")  # the old processes have not been restarted yet
    _, seen = run(ROOT, "pending watch_over")
    assert ("/random/saved/" in seen["exported"], excluded_pages_in(seen)) == (True, [])
    _, seen = run(ROOT, "include_all pending watch_over")
    assert excluded_pages_in(seen) == ["/random/r2/", "/numbered/n2/"]  # the texts still fail
    _, seen = run(ROOT, "mend full watch_over")
    assert (len(excluded_pages_in(seen)), seen["health"]["state"]) == (4, "healthy")

    _, newest = run(ROOT, "exclude full look back_to_3")
    back, report, rebuilt = run(release, "look build look")
    assert back["served"] == rebuilt["served"] == newest["served"]
    assert report["ok"]
