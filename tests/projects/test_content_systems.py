import json
from importlib.util import find_spec

import pytest

from suave_sitemap_django.core import parse_sitemap
from tests.support.needs import need

from .running import run


def compare(script, tmp_path):
    results = json.loads(run("-m", f"tests.projects.{script}", tmp_path))
    for result in results.values():
        assert result["ours"] == result["theirs"]
    return results["shop.test"], results["second.test"]


def test_wagtails_own_class_gives_the_same_urls_as_its_view(tmp_path):
    need(find_spec("wagtail"), "Wagtail")
    first, second = compare("wagtail_site", tmp_path)
    paths = ["de/", "de/cups/", "en/", "en/cups/", "en/gr%C3%BCner-tee/"]
    assert sorted(first["ours"]) == [f"https://shop.test/{path}" for path in paths]
    assert set(first["ours"]["https://shop.test/de/cups/"][-1]) == {"en", "de"}
    assert first["images"] == {
        "https://shop.test/en/cups/": "https://shop.test/cups.jpg",
        "https://shop.test/en/gr%C3%BCner-tee/": "https://shop.test/anonymous.jpg",
    }
    assert list(second["ours"]) == ["https://second.test/en/"]


def test_django_cms_gives_the_same_urls_as_djangos_view(tmp_path):
    need(find_spec("cms"), "django-cms")
    first, second = compare("cms_site", tmp_path)
    paths = ["de/tassen/", "en/cups/", "en/cups/blue/"]
    assert sorted(first["ours"]) == [f"https://shop.test/{path}" for path in paths]
    assert list(second["ours"]) == ["https://second.test/en/elsewhere/"]


def test_a_declared_field_that_modeltranslation_translates_is_read_in_each_language(tmp_path):
    need(find_spec("modeltranslation"), "django-modeltranslation")
    ours, theirs = json.loads(run("-m", "tests.projects.modeltranslation_site", tmp_path))
    assert ours["declared"] == ours["mixed"] == ours["methods"]
    assert theirs["declared"] == theirs["methods"]
    urls = parse_sitemap(ours["declared"])
    paths = ["en/Blue/blue/", "de/Blau/blau/", "en/Red/red/", "de/Red/red/"]
    assert [url.loc for url in urls] == [f"https://shop.test/{path}" for path in paths]
    assert [image.title for url in urls for image in url.images] == ["A cup", "Eine Tasse"]
    paths = ["en/Blue/1/", "de/Blau/1/", "en/Red/2/", "de/Red/2/"]
    assert [url.loc for url in parse_sitemap(ours["plain"])] == [
        f"https://shop.test/{path}" for path in paths
    ]


@pytest.mark.parametrize(
    "more", [{}, {"WAGTAIL_I18N_ENABLED": True}, {"WAGTAIL_APPEND_SLASH": False}], ids=str
)
def test_wagtails_page_types_give_the_same_urls_as_its_view(more, tmp_path):
    need(find_spec("wagtail"), "Wagtail")
    result = json.loads(run("-m", "tests.projects.wagtail_types_site", tmp_path, json.dumps(more)))
    own, by_key, with_images = result.pop("explained")
    for each in result.values():
        assert each["ours"] == each["theirs"]
    urls = " ".join(result["shop.test"]["ours"])
    assert all(part in urls for part in ["/2025/", "?page=2", "/new", "gr%C3%BCner-tee", "/deep"])
    assert not any(part in urls for part in ["private", "below", "unlisted", "draft"])
    assert sorted(result["shop.test"]["images"].values()) == [
        f"https://shop.test/{name}.jpg" for name in ("cups", "paged")
    ]
    assert own == by_key
    assert [line for line in own.splitlines() if "wagtailcore_locale" not in line] == [
        "pages: columns, for Wagtail's own URLs",
        *(
            f"  Not faster because {reason}, so its pages are loaded."
            for reason in [
                "Dated has its own get_url_parts()",
                "Paged has its own get_sitemap_urls()",
                "Renamed.__init__() may change url_path",
                "Unlisted has its own get_sitemap_urls()",
            ]
        ),
    ]
    assert with_images.startswith("pages: instances, by key")
    assert "select_related" not in with_images
