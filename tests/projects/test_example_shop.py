"""The example shop over real HTTP, read by a crawler that we did not write."""

import gzip
import sqlite3
from contextlib import closing
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from usp.tree import sitemap_tree_for_homepage

from suave_sitemap_django.core import parse_sitemap_index
from tests.support.effort import slow
from tests.support.needs import assert_valid

from .running import free_port, run, serving


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    data, port = tmp_path_factory.mktemp("shop"), free_port()
    variables = {"SHOP_DATA": str(data), "SHOP_URL": f"http://127.0.0.1:{port}"}
    for command in ("migrate", "fill_shop 120", "build_sitemaps --strict", "check_sitemaps"):
        run("manage.py", *command.split(), variables=variables)
    with serving(port, variables=variables), closing(sqlite3.connect(data / "shop.sqlite3")) as db:
        yield variables["SHOP_URL"], db


def fetch(url):
    with urlopen(url) as response:
        return response.read()


def test_a_crawler_finds_exactly_the_expected_urls_and_images(shop):
    origin, db = shop
    expected = {"/": [], "/about/": []}
    for key, slug in db.execute("SELECT id, slug FROM shop_product").fetchall():
        photos = db.execute("SELECT file FROM shop_photo WHERE product_id = ? ORDER BY id", [key])
        expected[f"/products/{key}/{slug}/"] = [file for (file,) in photos]
    for slug, cover in db.execute("SELECT slug, cover FROM shop_article"):
        expected[f"/articles/{slug}/"] = [cover]
    assert all(any(sign in path for path in expected) for sign in "&'è備")

    everything = sitemap_tree_for_homepage(origin, use_known_paths=False).all_pages()
    pages = [page for page in everything if not page.news_story]
    found = sorted((page.url, [image.loc for image in page.images or ()]) for page in pages)
    assert found == sorted(
        (origin + quote(path, safe="/&'"), [f"{origin}/media/{file}" for file in files])
        for path, files in expected.items()
    )
    assert all(map(fetch, {url for page, images in found for url in (page, *images)}))


def test_a_crawler_reads_the_stories(shop):
    origin, db = shop
    pages = sitemap_tree_for_homepage(origin, use_known_paths=False).all_pages()
    stories = {page.url: page.news_story for page in pages if page.news_story}
    newest = "SELECT slug, title, published_on FROM shop_article ORDER BY published_on DESC LIMIT 2"
    assert [(url, s.title, str(s.publish_date.date())) for url, s in stories.items()] == [
        (f"{origin}/articles/{slug}/", title, day) for slug, title, day in db.execute(newest)
    ]
    assert {(s.publication_name, s.publication_language) for s in stories.values()} == {
        ("The Workshop Journal", "en")
    }


def test_every_file_passes_the_official_schemas(shop):
    index = fetch(f"{shop[0]}/sitemap.xml")
    shards = [gzip.decompress(fetch(entry.loc)) for entry in parse_sitemap_index(index)]
    assert b"<video:video>" in shards[-1]
    for xml in (index, *shards):
        assert_valid(xml)


EDITS = """
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from example_project.shop.models import Article, Product

def rows():
    return list(Product.objects.values()), list(Article.objects.values())

call_command("migrate")
call_command("fill_shop", 40, editor=True)
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.get())
for slug in ("a/b", ".."):
    page = client.post("/admin/shop/product/1/change/", {"name": "Oak", "slug": slug})
    assert "one part of the page" in page.context_data["adminform"].form.errors["slug"][0]

Product.objects.get(pk=40).delete()
Product.objects.filter(pk=39).update(slug="a/b")
Article.objects.filter(slug="the-kiln-is-lit").update(title="Out", published_on="2025-03-09")
Article.objects.filter(slug="oak-ash-are-back").update(slug="renamed")
Article.objects.get(slug="we-have-moved").delete()
edited = rows()
call_command("fill_shop", 40, editor=True)
call_command("build_sitemaps")
assert rows() == edited
assert client.get("/").status_code == 200

call_command("fill_shop", 42)
assert sorted(product.pk for product in Product.objects.filter(pk__gt=38)) == [39, 41, 42]
"""


HISTORY = """
from django.core.management import call_command
from django.test import Client
from suave_sitemap_django.models import DailyCount, Exclusion, PageChange

call_command("migrate")
call_command("fill_shop", 1200)
call_command("play_history")
call_command("build_sitemaps")
health = Client(headers={"host": "localhost"}).get("/sitemap-health/").json()
assert health == {"state": "healthy", "sharp_fall": True}
assert DailyCount.objects.filter(section__name="products").count() == 6
assert set(PageChange.objects.values_list("kind", flat=True)) == {"added", "modified", "removed"}
Exclusion.objects.get().delete()
call_command("play_history")
assert not Exclusion.objects.exists()
"""


@slow
def test_the_demo_plays_its_history_once(tmp_path):
    run("manage.py", "shell", "--command", HISTORY, variables={"SHOP_DATA": str(tmp_path)})


@slow
def test_the_demo_starts_again_after_edits_and_keeps_them(tmp_path):
    run("manage.py", "shell", "--command", EDITS, variables={"SHOP_DATA": str(tmp_path)})
