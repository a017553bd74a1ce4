"""The admin's lists of all attached images and videos."""

import pytest

from example_project.shop.models import Product
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from tests.support.admin import Page, staff
from tests.support.shop import HOST, NOON, VIDEO

IMAGES = "/admin/suave_sitemap_django/attachedimage/"
VIDEOS = "/admin/suave_sitemap_django/attachedvideo/"


@pytest.fixture(autouse=True)
def product():
    product = Product.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)
    AttachedImage.objects.attach(product, loc="/備前.jpg", title="<b>Vase</b>")
    AttachedImage.objects.attach(product, loc="https://cdn.test/b.jpg", caption="Bench")
    AttachedVideo.objects.attach(product, **VIDEO)
    return product


@pytest.mark.parametrize(
    ("url", "term", "titles"),
    [
        (IMAGES, "vase", ["<b>Vase</b>"]),
        (IMAGES, "備前", ["<b>Vase</b>"]),
        (IMAGES, f"{HOST}/備前.jpg", ["<b>Vase</b>"]),
        (IMAGES, "bench", ["-"]),
        (VIDEOS, "v.mp4", ["Oak"]),
        (VIDEOS, "ash", []),
    ],
)
def test_search_takes_words_and_pasted_urls(admin_client, url, term, titles):
    assert Page(admin_client, url, q=term).texts(".field-title") == titles


def test_the_object_is_named_only_to_those_who_may_see_it():
    assert staff("view_product").get(VIDEOS).status_code == 403
    assert Page(staff("view_attachedvideo"), VIDEOS).texts(".field-attached_to") == ["Product 1"]
    page = Page(staff("view_attachedvideo", "view_product"), VIDEOS)
    assert page.texts(".field-attached_to") == ["Oak stool"]
    assert page.links(".field-attached_to") == ["/admin/shop/product/1/change/"]


def test_an_attachment_is_edited_under_the_same_rules():
    url = f"{IMAGES}{AttachedImage.objects.last().pk}/change/"
    assert staff("view_attachedimage").post(url, {"loc": "/c.jpg"}).status_code == 403
    editor = staff("change_attachedimage")
    for loc, advice in {'/c.jpg">': "HTML", f"{HOST}/備前.jpg": "attached already"}.items():
        assert advice in Page.after_post(editor, url, loc=loc).text(".errorlist")
    assert editor.post(url, {"loc": "/c.jpg"}).status_code == 302
    assert AttachedImage.objects.last().loc == "/c.jpg"


def test_deleting_an_attachment_takes_its_permission_and_deleting_its_object_does_not():
    client, sure = staff("delete_product", "view_attachedvideo"), {"post": "yes"}
    assert client.post(f"{VIDEOS}{AttachedVideo.objects.get().pk}/delete/", sure).status_code == 403
    assert client.post("/admin/shop/product/1/delete/", sure).status_code == 302
    assert not AttachedVideo.objects.exists()
