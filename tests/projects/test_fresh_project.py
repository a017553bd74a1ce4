"""The README's steps and the recipes of the docs, run as they are printed."""

import json
import os
import shutil
import sys
import uuid

import django
import pytest
import redis

from tests.support.effort import slow
from tests.support.needs import need, need_module
from tests.support.shop import wait_until

from .fresh import Project, blocks_under, commands_in, pages_at
from .running import free_port, nginx_serving, started

pytestmark = slow

STOOL = "https://shop.example/products/stool/"
PRODUCTION = "# settings.py\nDEBUG = False\nALLOWED_HOSTS = ['127.0.0.1']\n"
BROKEN_ROWS = "# models.py\nProduct.get_absolute_url = lambda self: 1 / 0"
PUBLISHED_URLS = "SELECT urls FROM suave_sitemap_django_shard"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Project.start(tmp_path_factory.mktemp("fresh"))


@pytest.fixture
def project(original, tmp_path):
    return original.copy(tmp_path / "site")


@pytest.fixture
def deployed(project):
    project.add(f"{PRODUCTION}del SUAVE_SITEMAP['BUILD_ON_REQUEST']")
    return project


def recipe(heading, page="deployment"):
    return blocks_under(f"docs/{page}.md", heading)


def test_a_developer_follows_the_index_in_a_browser_and_sees_an_edit(project):
    driver = need_module("playwright.sync_api")
    chromium = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH")
    origin = f"http://localhost:{(port := free_port())}"
    with project.serving(port), driver.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())

        def shown():
            return page.evaluate(
                "[...document.querySelectorAll('loc')].map(loc => loc.textContent)"
            )

        page.goto(f"{origin}/sitemap.xml")
        assert shown() == [f"{origin}/sitemap-products-1.xml"]
        page.goto(shown()[0])
        assert shown() == [STOOL]
        project.sql("UPDATE shop_product SET slug = 'lamp'")
        page.reload()
        assert shown() == ["https://shop.example/products/lamp/"]


@pytest.mark.skipif(django.VERSION < (6, 0), reason="django.tasks came with Django 6")
def test_django_tasks(deployed):
    deployed.add(*recipe("django.tasks"))
    enqueue = "from shop.tasks import build_sitemaps; result = build_sitemaps.enqueue();"
    assert deployed.shell(f"{enqueue} print(result.return_value['sections'][0]['urls'])") == "1\n"
    deployed.add(BROKEN_ROWS)
    assert deployed.shell(f"{enqueue} print(result.status)") == "FAILED\n"


def test_huey(deployed):
    need_module("huey")
    deployed.add(*recipe("Huey"))
    deployed.add(
        "# settings.py\nINSTALLED_APPS += ['huey.contrib.djhuey']\n"
        "HUEY = {'huey_class': 'huey.SqliteHuey', 'immediate': False}"
    )
    deployed.shell("from shop.tasks import build_sitemaps; build_sitemaps()")
    with started([sys.executable, "manage.py", "run_huey"], deployed.folder, deployed.variables):
        assert wait_until(lambda: deployed.sql(PUBLISHED_URLS)) == [1]


def test_rq(deployed):
    rq = need_module("rq")
    url, name = need(os.environ.get("REDIS_URL"), "REDIS_URL"), f"suave-{uuid.uuid4().hex}"
    code, (enqueue,) = recipe("RQ")[0], commands_in(recipe("RQ")[1])
    deployed.add(code)
    deployed.variables |= {"DJANGO_SETTINGS_MODULE": "shop.settings", "RQ_REDIS_URL": url}

    def work(connection):
        deployed.python("-m", "rq.cli", *enqueue[1:], "--queue", name)
        (job,) = rq.Queue(name, connection).jobs
        try:
            # Not to its own end, since RQ may then wait a minute for its listening thread.
            worker = [sys.executable, "-m", "rq.cli", "worker", "--burst", name]
            with started(worker, deployed.folder, deployed.variables):
                wait_until(lambda: job.get_status() in ("finished", "failed"))
            return job.timeout, job.get_status(), job.return_value()
        finally:
            job.delete()
            rq.Queue(name, connection).delete()

    with redis.Redis.from_url(url) as connection:
        timeout, status, report = work(connection)
        assert (timeout, status, report["sections"][0]["urls"]) == (-1, "finished", 1)
        deployed.add(BROKEN_ROWS)
        assert work(connection)[1] == "failed"


MOCK_TRANSPORT = """# settings.py
import functools, json, sentry_sdk

class ToAFile(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            with open("events.jsonl", "a") as file:
                print(json.dumps(event), file=file)

sentry_sdk.init = functools.partial(sentry_sdk.init, transport=ToAFile)
"""


def test_sentry_gets_one_event_with_the_line_that_failed(deployed):
    need_module("sentry_sdk")
    deployed.variables["SENTRY_DSN"] = f"http://key@127.0.0.1:{free_port()}/1"
    for block in (MOCK_TRANSPORT, *recipe("Sentry", "alerts"), BROKEN_ROWS):
        deployed.add(block)
    with pytest.raises(AssertionError, match="TOO_MANY_BAD_ROWS"):
        deployed.manage("build_sitemaps", "-v0")
    (event,) = map(json.loads, (deployed.folder / "events.jsonl").read_text().splitlines())
    assert (event["level"], event["logger"].partition(".")[0]) == ("error", "suave_sitemap_django")
    assert "1 / 0" in json.dumps(event["exception"])


def test_a_front_end_on_another_host(deployed, tmp_path):
    front, back = free_port(), free_port()
    settings, locations = (
        block.replace("https://www.shop.example", f"http://localhost:{front}").replace(
            "https://api.shop.example", f"http://127.0.0.1:{back}"
        )
        for block in recipe("A front end on another host")
    )
    deployed.add(settings)
    deployed.manage("build_sitemaps")
    with deployed.serving(back), nginx_serving(front, locations, tmp_path):
        for name in ("sitemap.xml", "sitemap-products.xml"):
            pages = pages_at(f"http://localhost:{front}/{name}")
            assert pages == [f"http://localhost:{front}/products/stool/"]


def test_a_preview_lists_its_own_pages_and_leaves_productions_files(deployed, tmp_path):
    files = tmp_path / "production"
    deployed.add(
        "# settings.py\nfrom django.conf.global_settings import STORAGES\n"
        f"MEDIA_ROOT = {str(files)!r}\n"
        "SUAVE_SITEMAP |= {'STORAGE': 'default', 'EXPORT': {'STORAGE': 'default'}}\n"
        "SUAVE_SITEMAP['GRACE_SECONDS'] = 0"
    )
    deployed.add(*recipe("Staging and previews"))
    deployed.manage("build_sitemaps")
    before = {file: file.read_bytes() for file in files.rglob("*.*")}
    preview, port = deployed.copy(tmp_path / "preview"), free_port()
    origin = preview.variables["PREVIEW_URL"] = f"http://127.0.0.1:{port}"
    with preview.serving(port):
        assert pages_at(f"{origin}/sitemap.xml") == [f"{origin}/products/stool/"]
    assert {file: file.read_bytes() for file in files.rglob("*.*")} == before != {}


ATTACH_AND_BUILD = """
from shop.models import Product
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage
AttachedImage.objects.create(content_object=Product.objects.get(), loc="https://cdn.test/a.jpg")
assert build_sitemaps().ok
"""


def test_removing_the_app_leaves_no_table(project):
    project.shell(ATTACH_AND_BUILD)
    (command,) = commands_in(*blocks_under("docs/migrating.md", "Removing the app"))
    project.python(*command[1:])
    assert project.sql("SELECT name FROM sqlite_master WHERE name LIKE 'suave%'") == []
    assert project.sql("SELECT slug FROM shop_product") == ["stool"]


def test_the_test_that_the_manual_suggests_passes(deployed):
    (test,) = recipe("Test it", "getting-started")
    deployed.add(f"# tests.py\n{test}")
    assert "Found 1 test" in deployed.manage("test")
