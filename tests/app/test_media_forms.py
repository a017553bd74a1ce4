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
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.forms import AttachmentFormSet
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from tests.core import samples
from tests.support.admin import Page, staff
from tests.support.shop import HOST, NOON, VIDEO, command, entries, finish, section, start, use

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
        ("image", "loc", 'https://a.example/r.jpg" alt="Stool">', "without the HTML"),
        ("video", "player_loc", '<iframe src="https://youtu.be/oak"></iframe>', "without the HTML"),
        ("video", "player_loc", "https://www.youtube.com/@stools", "not that of one video"),
        ("video", "thumbnail", "https://vimeo.com/123", "the URL of an image"),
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
@pytest.mark.parametrize("published", [True, False])
def test_the_pages_own_photo_can_be_given_a_caption(tab, product, sitemap, origin, published):
    use(wares=sitemap)
    Photo.objects.create(product=product, file="é.jpg")
    build_sitemaps()
    Product.objects.update(published=published)
    assert tab().add("image", loc=f"{origin}/media/é.jpg", caption="A stool").save() == {}
    Product.objects.update(published=True)
    build_sitemaps()
    assert [each.caption for each in entries()[0].images] == ["A stool"]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"rating": 9}, "rating of /v.mp4. Enter a number"),
        ({"title": ""}, "title of /v.mp4"),
        ({"expiration": "soon"}, "expiration of /v.mp4"),
        ({"tags": "oak"}, "tags of /v.mp4"),
        ({"restriction": {"relationship": "deny", "values": ["uk"]}}, "Use GB."),
        ({"restriction": {"relationship": "maybe", "values": ["GB"]}}, "countries of /v.mp4"),
        ({"platform": {"values": 7}}, "platforms of /v.mp4"),
        ({"content_loc": "v.mp4"}, "file URL of v.mp4"),
        ({"content_loc": "https://youtu.be/oak"}, "embed/oak"),
        ({"thumbnail": "/r.jpg%22%20alt=%22Stool%22%3E"}, "without the HTML"),
    ],
)
def test_a_bad_stored_attachment_is_named_and_does_not_block_the_save(
    tab, admin_client, product, bad, named
):
    video = videos.create(content_object=product, **VIDEO | bad)
    assert named in Page(admin_client, CHANGE).text(".sitemap-attachments .warning")
    form = tab()
    form.data["name"] = "Ash stool"
    assert form.save() == {}
    assert (Product.objects.get().name, videos.get().values()) == ("Ash stool", video.values())
    assert tab().edit("video", 0, DELETE="on").save() == {}
    assert not videos.exists()


def test_a_bad_stored_attachment_has_to_be_mended_once_it_is_edited(tab, admin_client, product):
    videos.create(content_object=product, **VIDEO, rating=9)
    assert tab().edit("video", 0, title="Ash").save().keys() == {"rating"}
    assert tab().edit("video", 0, title="Ash", rating="4").save() == {}
    assert Page(admin_client, CHANGE).texts(".sitemap-attachments .warning") == []


def test_a_pasted_youtube_address_ends_as_a_video_that_google_can_use(tab):
    use(wares=section(Product.objects.all()))
    watch, player = (
        "https://www.youtube.com/watch?v=oak-123",
        "https://www.youtube.com/embed/oak-123",
    )
    form = tab().add("video", **VIDEO | {"content_loc": watch})
    assert f"enter {player} as the player URL" in form.save()["content_loc"]
    assert [form.edit("video", 0, content_loc="", player_loc=watch).save(), form.save()] == [{}, {}]
    build_sitemaps()
    assert [(each.content_loc, each.player_loc) for each in entries()[0].videos] == [(None, player)]
    assert command("check_sitemaps").status == 0


def test_an_object_with_many_attachments_is_saved_and_links_to_the_rest(tab, admin_client, product):
    other = Product.objects.create(pk=2, name="Bench", slug="bench", updated_at=NOON)
    images.attach(other, loc="/bench.jpg")
    images.bulk_create(AttachedImage(content_object=product, loc=f"/{n}.jpg") for n in range(170))
    videos.bulk_create(
        AttachedVideo(content_object=product, **VIDEO | {"content_loc": f"/{n}.mp4"})
        for n in range(52)
    )
    assert tab().add("image", loc="/169.jpg", title="Again").save().keys() == {"loc"}
    assert tab().edit("image", 0, title="Oak").add("image", loc="/new.jpg").save() == {}
    assert (images.for_object(product).count(), images.get(title="Oak").loc) == (171, "/0.jpg")

    page = Page(admin_client, CHANGE)
    assert [text.split()[0] for text in page.texts(".not-shown")] == ["136", "41"]
    for link, count in zip(page.links(".not-shown"), (171, 52), strict=True):
        assert len(Page(admin_client, f"{link}&all=").texts(".field-address")) == count


def test_with_no_limit_on_fields_every_attachment_is_shown(tab, admin_client, product, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = None
    images.bulk_create(AttachedImage(content_object=product, loc=f"/{n}.jpg") for n in range(40))
    assert tab().data[f"{prefix('image')}-TOTAL_FORMS"] == "40"
    assert Page(admin_client, CHANGE).texts(".not-shown") == []


def test_the_forms_work_in_a_project_without_djangos_admin():
    code = f"""
import sys, django
django.setup()
from suave_sitemap_django.forms import VideoForm
form = VideoForm({VIDEO | {"rating": "9"}})
print(*form.errors, "<textarea" in str(form), "django.contrib.admin" in sys.modules)
"""
    apps = ["django.contrib.auth", "django.contrib.contenttypes", "suave_sitemap_django"]
    done = finish(start("-c", code, overrides={"INSTALLED_APPS": apps}))
    assert done.out.split() == ["rating", "True", "False"], done.err
