"""The example shop as it is deployed, read over HTTP by a crawler that we did not write."""

import re
import shutil
import sqlite3
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from usp.tree import sitemap_tree_for_homepage

from suave_sitemap_django.core import parse_sitemap_index
from tests.support import buckets
from tests.support.effort import slow
from tests.support.needs import ROOT

from .running import free_port, nginx_serving, run, serving

pytestmark = slow

# Each process gets a disk of its own, and all get one database.
SETTINGS = """
from example_project.settings import *
DATABASES["default"]["NAME"] = {database!r}
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    data = tmp_path_factory.mktemp("filled")
    for command in ("migrate", "fill_shop 30"):
        run("manage.py", *command.split(), variables={"SHOP_DATA": str(data)})
    return data / "shop.sqlite3"


class Deployment:
    def __init__(self, folder, database):
        self.folder, self.port = folder, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.database = str(shutil.copy(database, folder))
        self.configure("")

    def configure(self, code):
        (self.folder / "deployed.py").write_text(SETTINGS.format(database=self.database) + code)

    def machine(self, name, **variables):
        return {
            "DJANGO_SETTINGS_MODULE": "deployed",
            "PYTHONPATH": str(self.folder),
            "SHOP_DATA": str(self.folder / name),
            "SHOP_URL": self.origin,
            **variables,
        }

    def ask(self, query):
        with closing(sqlite3.connect(self.database)) as db:
            return [value for (value,) in db.execute(query)]

    def assert_a_crawler_finds_every_product(self):
        pages = sitemap_tree_for_homepage(self.origin, use_known_paths=True).all_pages()
        found = [re.match(f"{self.origin}/products/([0-9]+)/", page.url) for page in pages]
        keys = sorted(int(match[1]) for match in found if match)
        assert keys == self.ask("SELECT id FROM shop_product WHERE published ORDER BY id") != []


@pytest.fixture
def shop(filled, tmp_path):
    return Deployment(tmp_path, filled)


def test_one_process_builds_and_another_serves_with_nothing_shared_but_the_database(shop):
    run("manage.py", "build_sitemaps", variables=shop.machine("builder"))
    with serving(shop.port, variables=shop.machine("web")):
        shop.assert_a_crawler_finds_every_product()
    assert [*(shop.folder / "builder").iterdir(), *(shop.folder / "web").iterdir()] == []


def test_the_example_keeps_its_shards_in_the_bucket_that_one_variable_names(shop):
    with buckets.s3() as make:
        options = make()[1]
        variables = {
            "SHOP_BUCKET": options["bucket_name"],
            "AWS_ENDPOINT_URL": options["endpoint_url"],
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": options["region_name"],
        }
        run("manage.py", "build_sitemaps", variables=shop.machine("builder", **variables))
        with serving(shop.port, variables=shop.machine("web", **variables)):
            shop.assert_a_crawler_finds_every_product()
    assert shop.ask("SELECT id FROM suave_sitemap_django_filechunk") == []


def test_nginx_serves_an_export_as_the_manual_sets_them_up(shop):
    page = (ROOT / "docs/deployment.md").read_text().partition("## nginx")[2]
    page = page.replace("/srv/sitemaps", str(shop.folder / "public"))
    settings, locations = re.findall(r"```(?:python|nginx)\n(.*?)```", page, re.S)[:2]
    shop.configure(settings)
    run("manage.py", "build_sitemaps", variables=shop.machine("builder"))
    with nginx_serving(shop.port, locations, shop.folder):
        shop.assert_a_crawler_finds_every_product()
        with urlopen(f"{shop.origin}/sitemap-products-1.xml.gz") as shard:
            labels = shard.headers["Content-Type"], shard.headers["Content-Encoding"]
        with urlopen(f"{shop.origin}/sitemap-products.xml") as index:
            assert index.headers["Content-Type"] == "application/xml"
            (entry,) = parse_sitemap_index(index.read())
            unchanged = Request(index.url, headers={"If-None-Match": index.headers["ETag"]})
        with pytest.raises(HTTPError, match="304") as answer:
            urlopen(unchanged)
        answer.value.close()
    assert entry.loc == shard.url
    assert labels == ("application/gzip", None)
