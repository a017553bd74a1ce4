from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from threading import Barrier

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.test import Client
from django.utils import translation
from lxml import html

from example_project.shop.models import Photo, Product
from example_project.shop.sitemaps import ProductSitemap
from suave_sitemap_django.admin import AttachedImageInline
from suave_sitemap_django.admin.forms import AttachmentFormSet
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from tests.core import samples
from tests.support.admin import Page, staff
from tests.support.shop import HOST, NOON, VIDEO, entries, section, use

CHANGE = "/admin/shop/product/1/change/"
images, videos = AttachedImage.objects, AttachedVideo.objects


@pytest.fixture(autouse=True)
def product():
    return Product.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)


class Tab:
    """The product's page, open in a browser."""

    def __init__(self, client):
        self.client = client
        self.show(client.get(CHANGE))

    def show(self, response):
        (form,) = html.fromstring(response.content).xpath("//form[@id='product_form']")
        self.errors_shown = [each.text_content() for each in form.find_class("errorlist")]
        self.data = {}
        for name, value in form.form_values():
            self.data[name] = value.removeprefix("\n").replace("\n", "\r\n")

    def edit(self, kind, number, **fields):
        self.data |= {f"{prefix(kind)}-{number}-{name}": value for name, value in fields.items()}
        return self

    def add(self, kind, **fields):
        number = int(self.data[f"{prefix(kind)}-TOTAL_FORMS"])
        self.data[f"{prefix(kind)}-TOTAL_FORMS"] = number + 1
        return self.edit(kind, number, **fields)

    def save(self):
        """The message of each field that has one."""
        response = self.client.post(CHANGE, self.data)
        if response.status_code == 302:
            return {}
        messages = {}
        for inline in response.context_data["inline_admin_formsets"]:
            for errors in [*inline.formset.errors, {"": inline.formset.non_form_errors()}]:
                messages |= {name: " ".join(texts) for name, texts in errors.items() if texts}
        self.show(response)
        assert self.errors_shown
        return messages


def prefix(kind):
    return f"suave_sitemap_django-attached{kind}-content_type-object_id"


@pytest.fixture
def tab(admin_client):
    return lambda: Tab(admin_client)


def test_an_image_by_path_and_again_by_url_is_refused(tab):
    twice = tab().add("image", loc="/a.jpg").add("image", loc=f"{HOST}/a.jpg")
    assert twice.save() == {"loc": "This one is attached already."}
    assert tab().add("image", loc="/a.jpg").save() == {}
    assert tab().add("image", loc=f"{HOST}/a.jpg").save().keys() == {"loc"}
    assert images.count() == 1


def test_a_form_that_is_sent_twice_succeeds_and_stores_once(tab):
    form = tab().add("image", loc="/a.jpg").add("video", **VIDEO, expiration="2030-01-01 08:30")
    assert [form.save(), form.save(), tab().save()] == [{}] * 3
    assert (images.count(), videos.count()) == (1, 1)


def test_a_second_tab_does_not_overwrite_what_the_first_attached(tab):
    first, second = tab(), tab()
    played = VIDEO | {"content_loc": "", "player_loc": "/player/"}
    assert first.add("video", **played).save() == {}
    assert second.add("video", **played | {"title": "Ash"}).save().keys() == {"player_loc"}
    assert videos.get().title == "Oak"


def test_two_requests_that_were_both_validated_store_once(admin_user, monkeypatch):
    validated, clean = Barrier(2), AttachmentFormSet.clean

    def clean_and_wait(formset):
        try:
            clean(formset)
        finally:
            if formset.model is AttachedVideo:  # the last on the page
                validated.wait(10)

    def save(form):
        try:
            return form.save()
        finally:
            connection.close()

    clients = [Client(), Client()]
    for client in clients:
        client.force_login(admin_user)
    forms = [Tab(client).add("image", loc="/a.jpg") for client in clients]
    monkeypatch.setattr(AttachmentFormSet, "clean", clean_and_wait)
    with ThreadPoolExecutor(2) as pool:
        outcomes = sorted(pool.map(save, forms), key=len)
    second = (
        {"": "Another save was under way. Save again."} if connection.vendor == "sqlite" else {}
    )
    assert (outcomes, images.count()) == ([{}, second], 1)


@pytest.mark.parametrize("is_new", [True, False])
def test_what_was_attached_after_validation_is_merged(rf, admin_user, product, is_new):
    data = {"x-TOTAL_FORMS": 1, "x-INITIAL_FORMS": 0, "x-0-loc": "/a.jpg", "x-0-title": "Oak"}
    if not is_new:
        data |= {"x-INITIAL_FORMS": 1, "x-0-id": images.attach(product, loc="/old.jpg").pk}
    request = rf.get("/")
    request.user = admin_user
    formset = AttachedImageInline(Product, admin.site).get_formset(request, product)
    formset = formset(data, instance=product, prefix="x")
    assert formset.is_valid()
    images.attach(product, loc="/a.jpg", caption="A stool")
    with transaction.atomic():
        formset.save()
    assert images.values_list("loc", "title", "caption").get() == ("/a.jpg", "Oak", "A stool")


def test_rows_may_swap_urls_or_take_that_of_a_deleted_one(tab, product):
    for name in "ab":
        images.attach(product, loc=f"/{name}.jpg", title=name)
    assert tab().edit("image", 0, loc="/b.jpg").save().keys() == {"loc"}
    assert tab().edit("image", 0, loc="/b.jpg").edit("image", 1, loc="/a.jpg").save() == {}
    assert list(images.values_list("title", "loc")) == [("a", "/b.jpg"), ("b", "/a.jpg")]
    assert tab().edit("image", 0, loc="/a.jpg").edit("image", 1, DELETE="on").save() == {}
    assert images.values_list("title", "loc").get() == ("a", "/a.jpg")


def test_twins_that_are_stored_already_block_no_save(tab, product):
    for name in "ab":
        images.attach(product, loc=f"/{name}.jpg")
    images.update(loc="/a.jpg")
    assert tab().edit("image", 0, title="Oak").edit("image", 1, title="Ash").save() == {}
    assert [image.title for image in images.all()] == ["Oak", "Ash"]


@pytest.mark.parametrize(
    ("kind", "field", "value", "advice"),
    [
        ("image", "loc", "https://cdn.test/a.jpg?X-Amz-Signature=1", "signed"),
        ("image", "loc", "https://cdn.test/a.jpg?expires=1893456000&s=9f86d081884c7d65", "signed"),
        ("image", "license", "/terms/?sig=1&se=2", "signed"),
        ("image", "loc", "https://cdn.test/a.jpg https://cdn.test/b.jpg", "only one URL"),
        ("image", "loc", "/a.jpg, /b.jpg", "only one URL"),
        ("image", "loc", "cdn.test/a.jpg", "not an absolute URL or a path"),
        ("image", "loc", "https://me:secret@cdn.test/a.jpg", "password"),
        ("image", "loc", "/" + "é" * 400, "Shorten this to 2048"),
        ("image", "title", "a" * 20_000, "Shorten this to 2048 characters. It has 20000."),
        ("video", "title", "a" * 20_000, "Shorten this to 100 characters"),
        ("video", "title", "\x07", "Enter some text"),
        ("video", "tags", "a" * 20_000, "Shorten"),
        ("video", "tags", "a\n" * 33, "at most 32 tags"),
        ("video", "content_loc", "", "a file URL, a player URL, or both"),
        ("video", "duration", "28801", "8 hours"),
        ("video", "duration", "-1", "8 hours"),
        ("video", "duration", "9" * 30, "8 hours"),
        ("video", "duration", "2:75", "such as 2:30"),
        ("video", "duration", "2.30", "such as 2:30"),
        ("video", "duration", "2 min", "such as 2:30"),
        ("video", "duration", "8:00:01", "8 hours"),
        ("video", "rating", "nan", "0.0 to 5.0"),
        ("video", "rating", "4/5", "0.0 to 5.0"),
        ("video", "view_count", "1.000", "whole number"),
        ("video", "view_count", "12k", "whole number"),
        ("video", "restriction_1", "BE uk", "Use GB."),
        ("video", "restriction_1", "EU", "no country by the code EU"),
        ("video", "view_count", "9" * 19, "18 digits"),
        ("video", "expiration", "31/12/2030", "such as 2025-03-09"),
        ("video", "expiration", "2025-03-08", "before the publication date"),
        ("video", "expiration", "2025-03-09 08:29", "before the publication date"),
        ("video", "restriction_1", "Belgium", "two-letter"),
        ("video", "platform_1", "radio", "web mobile tv"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_advice_on_its_field(tab, kind, field, value, advice):
    video = {"publication_date": "2025-03-09 08:30", "restriction_0": "allow", "platform_0": "deny"}
    valid = {"loc": "/a.jpg"} if kind == "image" else VIDEO | video
    ((name, message),) = tab().add(kind, **valid | {field: value}).save().items()
    assert name == field.removesuffix("_1")
    assert advice in message


def test_what_a_build_takes_is_not_refused(tab):
    form = tab().add("image", loc="/my stool.jpg?w=200&from=https://cdn.test/")
    form.add("video", **VIDEO, publication_date="2025-03-09 08:30", expiration="2025-03-09")
    assert form.save() == {}


@pytest.mark.parametrize("origin", ["", HOST])
def test_the_player_cannot_be_the_page_as_it_is_being_saved(tab, product, origin):
    product.slug = "renamed"
    form = tab().add("video", **VIDEO, player_loc=origin + product.get_absolute_url())
    form.data["slug"] = "renamed"
    assert form.save() == {"player_loc": "This is the page's own URL. Enter that of the video."}


def test_nor_can_it_be_the_address_that_a_section_gives_the_object(tab):
    use(wares=section(Product.objects.all(), location=lambda self, ware: f"/watch/{ware.pk}/"))
    build_sitemaps()
    for url in ("/watch/1/", f"{HOST}/watch/1/"):
        assert "page's own URL" in tab().add("video", **VIDEO, player_loc=url).save()["player_loc"]
    assert tab().add("video", **VIDEO, player_loc="/watch/2/").save() == {}


def test_every_mistake_of_a_video_is_shown_at_once(tab):
    mistakes = {
        "title": "",
        "thumbnail": "t.jpg",
        "content_loc": "",
        "rating": "9",
        "duration": "0",
    }
    assert tab().add("video", **VIDEO | mistakes).save().keys() == mistakes.keys()


def test_advice_is_translated(product):
    with translation.override("de"), pytest.raises(ValidationError, match="erforderlich"):
        AttachedImage(content_object=product).full_clean()


@pytest.mark.parametrize(
    ("moment", "shown"),
    [
        (date(2025, 3, 9), "2025-03-09"),
        (datetime(2025, 3, 9, 8, 30, tzinfo=UTC), "2025-03-09 09:30"),
        (datetime(2025, 3, 9, 8, 30, 5, tzinfo=UTC), "2025-03-09 09:30:05"),
        (datetime(2025, 10, 26, 1, 30, tzinfo=UTC), "2025-10-26 02:30+01:00"),
    ],
)
def test_saving_unchanged_media_changes_nothing(tab, product, settings, moment, shown):
    settings.TIME_ZONE = "Europe/Brussels"
    images.attach(product, **samples.IMAGE | {"caption": "Two\nlines", "title": "Two\nlines"})
    video = videos.attach(product, **samples.VIDEO | {"publication_date": moment})
    form = tab()
    assert form.data[f"{prefix('video')}-0-publication_date"] == shown
    assert form.save() == {}
    assert LogEntry.objects.get().get_change_message() == "No fields changed."
    assert form.edit("video", 0, title="Ash").save() == {}
    assert videos.get().values() == video.values() | {"title": "Ash"}


@pytest.mark.parametrize(
    ("field", "typed", "stored"),
    [
        ("duration", "150", 150),
        ("duration", " 2:30 ", 150),
        ("duration", "90:00", 5400),
        ("duration", "1:02:03", 3723),
        ("rating", "0,5", 0.5),
        ("view_count", "0", 0),
        ("platform_1", "Web; TV", {"relationship": "deny", "values": ["web", "tv"]}),
        ("restriction_1", "gb,Xk", {"relationship": "deny", "values": ["GB", "XK"]}),
    ],
)
def test_a_value_is_read_as_an_editor_means_it(tab, field, typed, stored):
    fields = {"platform_0": "deny", "restriction_0": "deny", field: typed}
    assert tab().add("video", **VIDEO, **fields).save() == {}
    assert videos.get().values()[field.removesuffix("_1")] == stored


@pytest.mark.parametrize("rights", [[], ["change_product"], ["change_attachedvideo"]])
def test_a_user_who_cannot_edit_a_video_reads_plain_text(product, rights):
    rule = {"relationship": "deny", "values": ["BE", "NL"]}
    videos.attach(product, **VIDEO, tags=["oak", "<b>ash</b>"], restriction=rule)
    page = Page(staff("view_product", "view_attachedvideo", *rights), CHANGE)
    expected = "Tags: oak <b>ash</b> Countries: Everywhere but BE NL Platforms: -"
    assert expected in page.text(".has_original")


def test_a_user_who_may_only_add_videos_reads_the_stored_ones_as_text(product):
    videos.attach(product, **VIDEO, tags=["oak", "ash"])
    client = staff("change_product", "view_attachedvideo", "add_attachedvideo")
    assert "Tags: oak ash Countries: -" in Page(client, CHANGE).text(".has_original")
    assert Tab(client).add("video", **VIDEO | {"content_loc": "/w.mp4", "tags": "elm"}).save() == {}
    assert [each.tags for each in videos.order_by("pk")] == [["oak", "ash"], ["elm"]]


def test_saving_an_object_leaves_the_videos_that_the_user_may_only_see(product):
    video = videos.attach(product, **samples.VIDEO)
    form = Tab(staff("change_product", "view_attachedvideo"))
    assert form.save() == {}
    assert videos.get().values() == video.values()


@pytest.fixture
def three_images(product):
    for name in "abc":
        images.attach(product, loc=f"/{name}.jpg")


@pytest.mark.usefixtures("three_images")
@pytest.mark.parametrize("gone", [0, 1, 2])
def test_a_row_that_someone_else_deleted_is_explained_and_no_edit_is_lost(tab, gone):
    form = tab().add("image", loc="/d.jpg", title="d")
    for number, name in enumerate("abc"):
        form.edit("image", number, title=name)
    images.all()[gone].delete()
    form.save()
    (message,) = form.errors_shown
    assert message.startswith("Someone else deleted this")
    assert form.save() == {}
    assert sorted(images.values_list("loc", "title")) == [(f"/{n}.jpg", n) for n in "abcd"]


@pytest.mark.usefixtures("three_images")
def test_deleting_what_someone_else_deleted_succeeds(tab):
    form = tab().edit("image", 0, DELETE="on").edit("image", 2, loc="c.jpg")
    images.first().delete()
    assert form.save().keys() == {"loc"}
    assert form.edit("image", 1, loc="/e.jpg").save() == {}
    assert [image.loc for image in images.all()] == ["/b.jpg", "/e.jpg"]


@pytest.mark.usefixtures("three_images")
@pytest.mark.parametrize("right", ["view_attachedimage", "change_attachedimage"])
def test_a_user_who_may_not_add_does_not_bring_a_deleted_row_back(right):
    form = Tab(staff("change_product", right))
    images.first().delete()
    assert form.save() == {}
    assert [image.loc for image in images.all()] == ["/b.jpg", "/c.jpg"]


BY_METHODS = section(
    Product.objects.filter(published=True),
    images=lambda self, product: [photo.file for photo in product.photos.all()],
    videos=lambda self, product: [VIDEO],
)


@pytest.mark.parametrize("sitemap", [ProductSitemap, BY_METHODS], ids=["declared", "methods"])
@pytest.mark.parametrize("origin", ["", HOST])
def test_an_image_that_the_page_has_already_is_refused(tab, product, sitemap, origin):
    use(wares=sitemap)
    build_sitemaps()
    Photo.objects.create(product=product, file="é.jpg")
    messages = tab().add("image", loc=f"{origin}/media/é.jpg", caption="A stool").save()
    assert "would not be published" in messages["loc"]
    assert tab().add("image", loc="/media/b.jpg", caption="A stool").save() == {}
    assert tab().edit("image", 0, loc="/media/é.jpg").save().keys() == {"loc"}


def test_a_video_that_the_page_has_already_is_refused(tab):
    use(wares=BY_METHODS)
    build_sitemaps()
    messages = tab().add("video", **VIDEO | {"title": "Ash"}).save()
    assert "would not be published" in messages["content_loc"]


def test_an_attachment_that_the_page_got_later_has_a_warning(tab, admin_client, product):
    use(wares=BY_METHODS)
    images.attach(product, loc="/media/a.jpg", caption="A stool")
    build_sitemaps()
    assert Page(admin_client, CHANGE).texts(".warning") == []
    Photo.objects.create(product=product, file="a.jpg")
    assert "/media/a.jpg is not published" in Page(admin_client, CHANGE).text(".warning")
    assert tab().save() == {}
    assert tab().edit("image", 0, caption="Oak").save().keys() == {"loc"}
    assert tab().edit("image", 0, DELETE="on").save() == {}


@pytest.mark.parametrize("published", [True, False])
def test_an_attachment_is_not_taken_for_the_pages_own(tab, admin_client, product, published):
    use(by_key=section(Product.objects.filter(published=True)), listed=section([product]))
    images.attach(product, **samples.IMAGE)
    images.attach(product, loc="/a.jpg", license="/terms/", caption="Two\r\nlines & é")
    videos.attach(product, **samples.VIDEO)
    videos.create(content_object=product, **VIDEO, rating=9)
    build_sitemaps()
    Product.objects.update(published=published)
    assert Page(admin_client, CHANGE).texts(".warning") == []
    assert tab().edit("image", 1, DELETE="on").edit("video", 1, rating="4").save() == {}
    assert tab().add("image", loc="/a.jpg", caption="Again").save() == {}
    assert tab().edit("image", 1, caption="Once more").save() == {}
    build_sitemaps()
    assert entries()[0].images[1].caption == "Once more"
