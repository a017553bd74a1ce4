"""Real projects are built, edited and built again. `check_sitemaps --compare` finds nothing."""

import json
from importlib.util import find_spec

from tests.support.needs import need

from .running import run


def main_site_of(script, tmp_path):
    results = json.loads(run("-m", f"tests.projects.{script}", tmp_path))
    for result in results.values():
        assert result["ours"] == result["theirs"]
    return results["shop.test"]


def test_oscar(tmp_path):
    need(find_spec("oscar"), "django-oscar")
    site = main_site_of("oscar_site", tmp_path)
    pages = ["blue-cup_1", "category/kitchen/cups_2", "category/kitchen_1", "crimson-cup_3"]
    assert sorted(site["ours"]) == [
        f"https://shop.test/{language}/catalogue/{page}/"
        for language in ("de", "en")
        for page in pages
    ]
    assert list(site["images"].values()) == ["https://shop.test/blue.jpg"] * 2


def test_django_cms_with_django_filer(tmp_path):
    need(find_spec("cms") and find_spec("filer"), "django-cms and django-filer")
    site = main_site_of("filer_site", tmp_path)
    paths = ["en/cups/", "en/cups/blue/", "files/manual.txt/", "images/cup.png/"]
    assert sorted(site["ours"]) == [f"https://shop.test/{path}" for path in paths]
    (image,) = site["images"].values()
    assert image.startswith("https://shop.test/media/filer_public/")
