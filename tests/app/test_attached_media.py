import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from threading import Barrier
from zoneinfo import ZoneInfo

import pytest
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import IntegrityError, connection
from django.db.migrations.executor import MigrationExecutor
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
        (AttachedImage, {"loc": "/a.jpg /b.jpg"}, "loc"),
        *((AttachedImage, {"loc": f"/a{mark}b.jpg"}, "loc") for mark in '<>"'),
        (AttachedImage, {"loc": "/a.jpg", "license": '/terms/">'}, "license"),
        (AttachedImage, {"loc": 7}, "loc"),
        (AttachedVideo, VIDEO | {"tags": ["oak", 7, "\x07"]}, "tags"),
        (AttachedVideo, VIDEO | {"content_loc": "https://vimeo.com/stools"}, "content_loc"),
        (AttachedImage, {"loc": "/a.jpg", "caption": "a" * 2049}, "caption"),
        (AttachedVideo, VIDEO | {"player_loc": f"{HOST}/products/1/stool/"}, "player_loc"),
        (AttachedVideo, VIDEO | {"rating": 6}, "rating"),
        (
            AttachedVideo,
            VIDEO | {"restriction": {"relationship": "deny", "values": ["UK"]}},
            "restriction",
        ),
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


@pytest.mark.parametrize("separator", [",", ";", "|", " ", " , ", "\n", ""])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("https://cdn.test/a.jpg", "https://cdn.test/b.jpg"),
        ("https://cdn.test/a.jpg?w=200", "HTTP://other.test/b"),
        ("https://cdn.test/w_3,h_2/https://a.test/a.jpg", "https://cdn.test/b.jpg"),
        ("/a.jpg", "https://cdn.test/b.jpg"),
        *[(url, url) for url in ("/media/a.jpg", "https://cdn.test/embed/1/")],
        ("https://cdn.test/?url=https://a.test/a.jpg",) * 2,
    ],
)
def test_two_urls_in_one_field_are_refused(first, second, separator):
    with pytest.raises(ValidationError, match="only one URL"):
        AttachedImage(loc=first + separator + second).clean_fields(["content_type", "object_id"])


@pytest.mark.parametrize("loc", ["/a.jpg,/b.jpg", "/a.webp;/b.jpg", "/a/,/b/", "/a.jpg,www.b.test"])
def test_two_paths_in_one_field_are_refused(product, loc):
    with refused("IMAGE_VALIDATION_FAILED", field="loc"):
        images.attach(product, loc=loc)


def test_a_url_that_holds_commas_or_another_url_is_valid(product):
    for loc in (
        "https://cdn.test/image/fetch/w_300,h_200,c_fill/https://a.test/a.jpg",
        "https://cdn.test/cdn-cgi/image/width=80,quality=75/media/a.jpg",
        "https://cdn.test/iiif/a.jp2/0,0,50,50/300,/0/default.jpg",
        "https://cdn.test/iiif/a.jp2/full/,300/0/default.jpg",
        "https://cdn.test/filters:watermark(https://a.test/w.png,10,10)/https://a.test/a.jpg",
        "https://cdn.test/?url=https://a.test/a.jpg&w=200",
        "https://cdn.test/?layers=https://a.test/a.png,https://a.test/b.png",
        "https://cdn.test/?url%3Dhttps://a.test/a.jpg",
        "https://cdn.test/a.jpg/200px-a.jpg;v=2",
        "/1/1",
    ):
        assert images.attach(product, loc=loc).loc == loc


YOUTUBE, VIMEO = "https://www.youtube.com/embed/a_B-1", "https://player.vimeo.com/video/123"


@pytest.mark.parametrize(
    ("page", "player"),
    [
        ("https://www.youtube.com/watch?v=a_B-1", YOUTUBE),
        ("http://m.YouTube.com/watch?feature=share&v=a_B-1&t=9#top", YOUTUBE),
        ("https://youtu.be/a_B-1?si=x", YOUTUBE),
        ("//youtube.com/shorts/a_B-1", YOUTUBE),
        ("https://www.youtube.com/live/a_B-1?feature=share", YOUTUBE),
        (f"{YOUTUBE}?start=9",) * 2,
        ("https://www.youtube-nocookie.com/embed/a_B-1",) * 2,
        ("https://vimeo.com/123?share=copy", VIMEO),
        ("https://vimeo.com/channels/stools/123", VIMEO),
        ("https://www.vimeo.com/groups/stools/videos/123/", VIMEO),
        ("https://vimeo.com/123/0a1b2c", f"{VIMEO}?h=0a1b2c"),
        (VIMEO, VIMEO),
    ],
)
def test_a_youtube_or_vimeo_page_is_no_file_and_becomes_its_player(product, page, player):
    with refused("VIDEO_VALIDATION_FAILED", re.escape(player), field="content_loc"):
        videos.attach(product, **VIDEO | {"content_loc": page})
    for _ in range(2):
        videos.attach(product, **VIDEO | {"content_loc": None, "player_loc": page})
    assert videos.get().player_loc == player


def test_what_only_looks_like_markup_or_a_video_page_is_taken(product):
    for url in (
        "https://player.vimeo.com/external/123.hd.mp4",
        "https://youtube.com.cdn.test/watch?v=oak",
        "https://cdn.test/youtube.com/watch?v=oak",
        "https://cdn.test/12%22-record.mp4",
        "https://cdn.test/v.mp4?edits=%7B%22from%22:%22a.mp4%22%7D",
    ):
        assert videos.attach(product, **VIDEO | {"content_loc": url}).content_loc == url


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


def test_attach_refuses_a_signed_url(product):
    with refused("SIGNED_URL", field="loc"):
        images.attach(product, loc="https://cdn.test/a.jpg?X-Amz-Signature=secret")


@pytest.mark.parametrize(
    "again",
    [f"{HOST}/a.jpg", "http://SHOP.test:80/a.jpg", "//shop.test/a.jpg", "https://de.test/a.jpg"],
)
def test_a_path_and_its_url_on_one_of_our_hosts_are_one_attachment(product, configure, again):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    images.attach(product, loc="/a.jpg", title="Oak")
    images.attach(product, loc=again, caption="A stool")
    assert images.values_list("title", "caption").get() == ("Oak", "A stool")


def test_another_host_case_or_object_makes_another_attachment(product):
    for loc in ("/a.jpg", "/A.jpg", "https://cdn.test/a.jpg", f"{HOST}:8443/a.jpg"):
        images.attach(product, loc=loc)
    images.attach(Maker.objects.create(pk=1), loc="/a.jpg")
    assert images.count() == 5


def sites_from_the_database():
    pytest.fail("SITES was called")


def test_a_callable_sites_is_not_called(product, configure):
    configure(SITES=f"{__name__}.sites_from_the_database")
    assert images.attach(product, loc="/a.jpg") == images.attach(product, loc=f"{HOST}/a.jpg")


def test_the_database_refuses_a_twin_however_it_is_made():
    book = Book.objects.create()
    images.bulk_create([AttachedImage(content_object=book, loc="/a.jpg")])
    twin = {"content_object": book.product_ptr, "loc": f"{HOST}/a.jpg"}
    with pytest.raises(ValidationError, match=r"loc.*attached already"):
        AttachedImage(**twin).full_clean()
    with pytest.raises(IntegrityError):
        images.create(**twin)
    with pytest.raises(IntegrityError):
        images.bulk_create([AttachedImage(**twin)])
    other = images.create(**twin | {"loc": "/b.jpg"})
    other.loc = "/a.jpg"
    with pytest.raises(IntegrityError):
        other.save(update_fields=["loc"])


def test_a_url_that_update_gave_up_can_be_attached_again(product):
    images.attach(product, loc="/a.jpg")
    images.update(loc="/b.jpg")
    for loc in ("/a.jpg", "/b.jpg"):
        images.attach(product, loc=loc, title="Oak")
    assert list(images.values_list("loc", "title")) == [("/b.jpg", "Oak"), ("/a.jpg", "Oak")]


def test_rows_that_a_new_host_makes_twins_can_still_be_saved(product, configure):
    images.attach(product, loc="/a.jpg")
    twin = images.attach(product, loc="https://de.test/a.jpg")
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    twin.title = "Eiche"
    twin.save()
    assert [image.title for image in images.all()] == ["", "Eiche"]


def test_writers_that_attach_at_once_store_one_row(product):
    start = Barrier(4)

    def attach(number):
        start.wait(10)
        try:
            return images.attach(product, loc=f"/{number // 4}.jpg").pk
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        keys = set(pool.map(attach, range(20)))
    assert len(keys) == images.count() == 5


def test_attachments_stored_twice_by_the_first_release_lose_no_field():
    book, app = Book.objects.create(), "suave_sitemap_django"
    as_book, as_product = (
        {"content_type_id": ContentType.objects.get_for_model(model).pk, "object_id": book.pk}
        for model in (Book, Product)
    )
    gone = ContentType.objects.create(app_label="gone", model="page")
    executor = MigrationExecutor(connection)
    newest = executor.loader.graph.leaf_nodes(app)
    executor.migrate([(app, "0001_initial")])
    try:
        old = executor.loader.project_state((app, "0001_initial")).apps
        image, video = (old.get_model(app, f"Attached{kind}") for kind in ("Image", "Video"))
        image.objects.bulk_create(
            [
                image(**as_book, loc="/a.jpg", title="Oak"),
                image(**as_book, loc="/a.jpg", title="Oak", geo_location="Gent"),
                image(**as_book, loc="/a.jpg", title="Ash"),
                image(**as_book, loc="/a.jpg", title="Ash", license="/terms/"),
                *(image(**as_book, loc="not a URL") for _ in range(2)),
                *(image(content_type_id=gone.pk, object_id=n, loc="/a.jpg") for n in range(1000)),
                image(**as_product, loc=f"{HOST}/a.jpg", caption="A stool"),
            ]
        )
        for fields in ({"live": False}, {"tags": ["oak"], "view_count": 0}, {"live": True}):
            video.objects.create(**as_book, **VIDEO, **fields)
    finally:
        MigrationExecutor(connection).migrate(newest)

    names = ("loc", "title", "caption", "geo_location", "license")
    assert list(images.for_object(book).values_list(*names)) == [
        ("/a.jpg", "Oak", "A stool", "Gent", ""),
        ("/a.jpg", "Ash", "", "", "/terms/"),
        *[("not a URL", "", "", "", "")] * 2,
    ]
    assert images.filter(content_type=gone).count() == 1000
    assert list(videos.values_list("live", "tags", "view_count")) == [
        (False, ["oak"], 0),
        (True, [], None),
    ]
    images.get(title="Ash").save()
    with pytest.raises(IntegrityError):
        images.create(content_object=book, loc="/a.jpg")
