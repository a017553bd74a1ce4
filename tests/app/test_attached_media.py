import uuid
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import SitemapVideo
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
from tests.core import samples
from tests.core.samples import refused
from tests.support.shop import HOST, VIDEO, add_products, command, entries, problems, section, use
from tests.testapp.models import Book, Maker, Offer, PairPage, Product, TextPage, UuidPage

images, videos = AttachedImage.objects, AttachedVideo.objects


@pytest.fixture
def product():
    return add_products(1)[0]


def listed_images():
    return [[image.loc.removeprefix(HOST) for image in url.images] for url in entries()]


def test_every_field_reaches_the_sitemap(product, either_kind):
    images.attach(product, **samples.IMAGE)
    videos.attach(product, **samples.VIDEO)
    assert problems(build_sitemaps()) == []
    (url,) = entries()
    assert [image.model_dump() for image in url.images] == [samples.IMAGE]
    assert url.videos == [SitemapVideo(**samples.VIDEO)]


def test_attach_again_updates_the_given_fields(product):
    images.attach(product, loc="/é.jpg", title="Old", caption="Kept")
    images.attach(product, loc="/b.jpg")
    images.attach(product, loc="/%C3%A9.jpg", title="New")
    assert list(images.for_object(product).values_list("loc", "title", "caption")) == [
        ("/%C3%A9.jpg", "New", "Kept"),
        ("/b.jpg", "", ""),
    ]


def test_a_video_is_known_by_its_content_loc_else_by_its_player_loc(product):
    played = VIDEO | {"content_loc": None, "player_loc": "/player"}
    for fields in (VIDEO, played, VIDEO | {"player_loc": "/other"}, played | {"title": "Again"}):
        videos.attach(product, **fields)
    assert [(video.player_loc, video.title) for video in videos.for_object(product)] == [
        ("/other", "Oak"),
        ("/player", "Again"),
    ]


def test_attach_takes_a_timedelta_a_date_and_a_naive_datetime(product, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    moments = {"expiration": date(2030, 1, 1), "publication_date": datetime(2025, 3, 9, 9)}
    videos.attach(product, **VIDEO, **moments, duration=timedelta(minutes=2))
    assert videos.values_list("duration", *moments).get() == (
        120,
        date(2030, 1, 1),
        datetime(2025, 3, 9, tzinfo=UTC),
    )


@pytest.mark.parametrize(
    ("model", "fields", "field"),
    [
        (AttachedImage, {"loc": "cdn.test/a.jpg"}, "loc"),
        (AttachedImage, {"loc": "javascript:alert(1)"}, "loc"),
        (AttachedVideo, VIDEO | {"rating": 6}, "rating"),
        (AttachedVideo, VIDEO | {"title": "a" * 101}, "title"),
        (AttachedVideo, VIDEO | {"expiration": "soon"}, "expiration"),
        (AttachedVideo, VIDEO | {"content_loc": ""}, "content_loc|player_loc"),
    ],
)
def test_attach_and_full_clean_apply_the_same_rules(product, model, fields, field):
    with refused(f"{model.kind.noun.upper()}_VALIDATION_FAILED", field=field):
        model.objects.attach(product, **fields)
    assert not model.objects.exists()
    with pytest.raises(ValidationError) as caught:
        model(content_object=product, **fields).full_clean()
    assert list(caught.value.message_dict) == [field.partition("|")[0]]


def test_attach_refuses_an_unknown_field(product):
    with refused("IMAGE_VALIDATION_FAILED", field="alt"):
        images.attach(product, loc="/a.jpg", alt="A stool")


@pytest.mark.parametrize("obj", [Product(), PairPage(shelf=1, place="a")])
def test_an_object_needs_a_single_column_key(obj):
    with refused("INVALID_ARGUMENT", field="obj"):
        images.attach(obj, loc="/a.jpg")


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(("model", "key"), [(UuidPage, uuid.UUID(int=7)), (TextPage, "Crème")])
def test_uuid_and_text_keys(model, key, declared):
    page = model.objects.create(pk=str(key), slug="a")
    images.attach(page, loc="/a.jpg")
    if declared:
        use(
            a=section(model.objects.all(), QuerySetSitemap, location=Route("slug", value=F("slug")))
        )
    else:
        use(a=section(model.objects.all(), location=lambda self, item: "/a/"))
    build_sitemaps()
    assert listed_images() == [["/a.jpg"]]
    model.objects.all().delete()
    assert not images.exists()


@pytest.mark.parametrize("listed_as", [Product, Offer, Book])
def test_media_follow_the_object_through_proxies_and_children(listed_as, either_kind):
    Book.objects.create(pk=1, slug="stool")
    for model in (Product, Offer, Book):
        images.attach(model.objects.get(), loc=f"/{model.__name__}.jpg")
    images.attach(Maker.objects.create(pk=1), loc="/unrelated.jpg")
    use(products=section(listed_as.objects.all(), either_kind))
    build_sitemaps()
    assert listed_images() == [["/Product.jpg", "/Offer.jpg", "/Book.jpg"]]
    listed_as.objects.get().delete()
    assert [image.loc for image in images.all()] == ["/unrelated.jpg"]


def test_media_appear_in_lists_slices_and_values(product):
    images.attach(product, loc="/a.jpg")
    use(
        listed=section([product]),
        sliced=section(Product.objects.order_by("pk")[:5]),
        values=section(Product.objects.values("id"), location=lambda self, row: "/a/"),
    )
    build_sitemaps()
    assert listed_images() == [["/a.jpg"]] * 3


def test_media_are_fetched_once_a_batch(configure, either_kind):
    configure(ROWS_PER_SHARD=100)

    def queries_with(keys):
        for product in add_products(*keys):
            images.attach(product, loc="/a.jpg")
            videos.attach(product, **VIDEO)
        with CaptureQueriesContext(connection) as queries:
            build_sitemaps(dry_run=True)
        return len(queries)

    assert queries_with([1]) == queries_with(range(2, 40))


def test_a_row_saved_without_validation_is_reported_at_build_time(product):
    videos.create(content_object=product, **VIDEO, rating=9, expiration="soon")
    assert problems(build_sitemaps()) == [("1", "VIDEO_VALIDATION_FAILED")] * 2
    assert entries()[0].videos[0].title == "Oak"


def test_media_whose_object_is_gone_are_counted_and_never_deleted(product):
    images.attach(product, loc="/a.jpg")
    maker = Maker.objects.create()
    images.attach(maker, loc="/b.jpg")
    maker.delete()
    build_sitemaps()
    done = command("check_sitemaps")
    assert (done.status, images.count()) == (0, 2)
    assert "whose object is gone: 1." in done.out


def test_a_parent_that_outlives_its_child_keeps_its_media():
    book = Book.objects.create(slug="stool")
    images.attach(Product.objects.get(), loc="/a.jpg")
    book.delete(keep_parents=True)
    assert images.for_object(Product.objects.get()).count() == 1


def test_videos_can_be_filtered_by_their_dates(product):
    noon = datetime(2025, 3, 9, 12, tzinfo=UTC)
    hour = timedelta(hours=1)
    for title, expiration in {"never": None, "past": noon - hour, "soon": noon + hour}.items():
        fields = {"title": title, "content_loc": f"/{title}.mp4", "expiration": expiration}
        videos.attach(product, **VIDEO | fields)
    assert videos.get(expiration__lt=noon.astimezone(ZoneInfo("Asia/Tokyo"))).title == "past"
    assert videos.get(expiration__isnull=True).title == "never"
