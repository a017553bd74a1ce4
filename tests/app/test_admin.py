import pytest
from django.contrib import admin

from example_project.shop.models import Product
from suave_sitemap_django.admin import AttachedImageInline
from suave_sitemap_django.models import AttachedImage
from tests.support.shop import NOON
from tests.testapp.models import Book


@pytest.fixture
def product():
    return Product.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)


def test_a_preview_never_holds_markup_or_a_script_url(admin_client, product):
    for loc in ('/"><script>', "javascript:alert(1)"):
        AttachedImage.objects.create(content_object=product, loc=loc)
    html = admin_client.get("/admin/shop/product/1/change/").content.decode()
    assert 'src="/&quot;&gt;&lt;script&gt;"' in html
    assert 'src="javascript' not in html


def test_the_inline_shows_a_parents_media_and_refuses_a_repeat(rf, admin_user):
    book, request = Book.objects.create(), rf.get("/")
    request.user = admin_user
    attached = AttachedImage.objects.attach(book.product_ptr, loc="/a.jpg")
    data = {"x-TOTAL_FORMS": 2, "x-INITIAL_FORMS": 1, "x-0-id": attached.pk}
    data |= {"x-0-loc": "/a.jpg", "x-1-loc": "/a.jpg"}
    inline = AttachedImageInline(Book, admin.site)
    formset = inline.get_formset(request, book)(
        data, instance=book, prefix="x", queryset=inline.get_queryset(request)
    )
    assert (formset.is_valid(), formset.forms[0].instance) == (False, attached)
    assert formset.errors == [{}, {"loc": ["This one is attached already."]}]
