import pytest

from suave_sitemap_django import core
from suave_sitemap_django.core import SitemapImage, SitemapUrl, SitemapVideo

from .samples import IMAGE, PAGE, VIDEO, refused

KINDS = {
    "image": (SitemapImage, IMAGE, core.SitemapImageExtension().add_image, core.add_images_to_url),
    "video": (SitemapVideo, VIDEO, core.SitemapVideoExtension().add_video, core.add_videos_to_url),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_models_and_dicts_are_appended_in_call_order(kind):
    model, data, add, add_several = KINDS[kind]
    url = SitemapUrl(loc=PAGE)
    add(url, {**data, "title": "1"})
    add(url, model(**{**data, "title": "2"}))
    assert add_several(url, [{**data, "title": "3"}, model(**{**data, "title": "4"})]) is url
    assert [item.title for item in getattr(url, f"{kind}s")] == ["1", "2", "3", "4"]


@each_kind
def test_a_refused_call_leaves_the_url_unchanged(kind):
    _, data, _, add_several = KINDS[kind]
    url = SitemapUrl(loc=PAGE)
    with refused(f"{kind.upper()}_VALIDATION_FAILED", field="title"):
        add_several(url, [data, {**data, "title": 7}])
    assert url == SitemapUrl(loc=PAGE)


@each_kind
def test_a_url_takes_1000_and_refuses_the_1001st(kind):
    _, data, add, add_several = KINDS[kind]
    url = add_several(SitemapUrl(loc=PAGE), [data] * 1000)
    with refused(f"{kind.upper()}_VALIDATION_FAILED", field=f"{kind}s", **{f"{kind}_count": 1001}):
        add(url, data)
    assert len(getattr(url, f"{kind}s")) == 1000


def test_the_limit_holds_for_a_list_changed_in_place():
    url = SitemapUrl(loc=PAGE)
    url.images.extend([SitemapImage(**IMAGE)] * 1001)
    with refused("IMAGE_VALIDATION_FAILED", image_count=1001):
        core.SitemapGenerator().build([url])
