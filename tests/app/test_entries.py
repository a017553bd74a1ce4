"""What a row becomes, and what happens when part of it is wrong."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils.functional import lazy
from django.utils.translation import gettext_lazy

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import SitemapImage
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from suave_sitemap_django.sitemaps import Media
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    VIDEO,
    add_products,
    command,
    crawl,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
)
from tests.testapp.models import Photo, Product
from tests.testapp.sitemaps import About, Products


def build_page(**members):
    use(pages=section(["/a/"], **members))
    report = build_sitemaps()
    (url,) = entries()
    return url, [code for _, code in problems(report)]


def with_videos(*videos):
    distinct = [video | {"content_loc": f"/{at}.mp4"} for at, video in enumerate(videos)]
    return build_page(videos=lambda self, item: [videos[0], *distinct[1:]])


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("https://shop.test/a/", "/a/"),
        ("//shop.test/a/", "/a/"),
        ("/tee/grün tea/", "/tee/gr%C3%BCn%20tea/"),
        ("/tee/gr%C3%BCn%20tea/", "/tee/gr%C3%BCn%20tea/"),
        ("/find/?a=1&b=2", "/find/?a=1&b=2"),
        ("/out/https://other.test/", "/out/https://other.test/"),
    ],
)
def test_a_location_is_made_absolute_and_encoded_once(location, expected):
    use(pages=section([location]))
    assert problems(build_sitemaps()) == []
    assert locs() == [HOST + expected]


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("location", ["//shop.test/m/", "https://shop.test/m/"])
def test_a_location_with_a_host_may_stand_anywhere_among_paths(location, position):
    paths = ["/a/", "/z/"]
    use(pages=section([*paths[:position], location, *paths[position:]]))
    assert problems(build_sitemaps()) == []
    assert locs() == [HOST + path for path in [*paths[:position], "/m/", *paths[position:]]]


@pytest.mark.parametrize(
    ("location", "code"),
    [
        ("https://other.test/a/", "FOREIGN_HOST"),
        ("https://shop.test:8443/a/", "FOREIGN_HOST"),
        ("no-slash/", "FOREIGN_HOST"),
        ("/" + "a" * 2048, "INVALID_URL"),
    ],
    ids=lambda value: value[:24],
)
def test_a_row_with_a_bad_url_is_left_out_and_reported(location, code):
    use(pages=section(["/good/", location]))
    assert problems(build_sitemaps()) == [(location[:100], code)]
    assert locs() == [f"{HOST}/good/"]


def test_image_urls_are_made_absolute_and_an_unusable_one_is_reported():
    images = ["/media/a.jpg", "//cdn.test/b.jpg", "data:image/gif;base64,AA"]
    url, codes = build_page(images=lambda self, item: [{"loc": loc} for loc in images])
    assert [image.loc for image in url.images] == [f"{HOST}/media/a.jpg", "https://cdn.test/b.jpg"]
    assert codes == ["IMAGE_VALIDATION_FAILED"]


def test_a_join_that_returns_a_row_twice_gives_one_entry(either_kind):
    add_products(*range(1, 6))
    Photo.objects.bulk_create(Photo(product_id=key, file="a.jpg") for key in [1, 2, 3, 3, 4, 4, 5])
    use(products=section(Product.objects.filter(photos__hidden=False), either_kind))
    build_sitemaps()
    assert locs() == product_urls(*range(1, 6))


def test_the_same_url_twice_in_a_shard_is_listed_once():
    use(pages=section(["/é/", "/%C3%A9/"]))
    assert problems(build_sitemaps()) == []
    assert locs() == [f"{HOST}/%C3%A9/"]


def test_text_loses_what_xml_forbids_and_otherwise_stays_text():
    url, codes = with_videos(VIDEO | {"title": "Oak\x00 stool\x0b"}, VIDEO | {"title": "A ]]> <b>"})
    assert ([video.title for video in url.videos], codes) == (["Oak stool", "A ]]> <b>"], [])


def test_dates_stay_dates_and_naive_datetimes_are_in_the_projects_zone(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    given = {
        "/date/": date(2025, 3, 9),
        "/naive/": datetime(2025, 3, 9, 8, 30),
        "/aware/": datetime(2025, 3, 9, 8, 30, tzinfo=UTC),
    }
    use(pages=section(list(given), lastmod=lambda self, item: given[item]))
    assert problems(build_sitemaps()) == []
    assert [url.lastmod.isoformat() for url in entries()] == [
        "2025-03-09",
        "2025-03-08T23:30:00+00:00",
        "2025-03-09T08:30:00+00:00",
    ]


def test_a_date_and_a_datetime_in_one_queryset_are_both_listed():
    add_products(1, 3)
    add_products(2, day=date(2025, 3, 9))
    use(products=section(Product.objects.all(), lastmod=lambda self, row: row.day or row.updated))
    assert problems(build_sitemaps()) == []
    assert [type(url.lastmod) for url in entries()] == [datetime, date, datetime]


def test_video_values_are_taken_as_a_project_holds_them():
    url, codes = with_videos(
        VIDEO | {"duration": timedelta(hours=9)},
        VIDEO | {"duration": timedelta(seconds=75.4), "family_friendly": True},
        VIDEO | {"title": gettext_lazy("Yes"), "rating": Decimal("4.5"), "tags": ("a", "")},
    )
    assert [video.duration for video in url.videos] == [None, 75, None]
    assert (url.videos[2].title, url.videos[2].rating, url.videos[2].tags) == ("Yes", 4.5, ["a"])
    assert codes == ["VIDEO_VALIDATION_FAILED"]
    (shard,) = crawl().values()
    assert b"<video:family_friendly>yes<" in shard.xml
    assert_valid(shard.xml)


@pytest.mark.parametrize("fault", [{"thumbnail": ""}, {"content_loc": "/a/"}, {"title": None}])
def test_an_unusable_video_is_left_out_and_the_page_stays(fault):
    url, codes = with_videos(VIDEO | fault)
    assert (url.videos, set(codes)) == ([], {"VIDEO_VALIDATION_FAILED"})


def test_a_title_that_is_too_long_is_shortened_and_reported():
    url, codes = with_videos(VIDEO | {"title": "é" * 101})
    assert (url.videos[0].title, codes) == ("é" * 100, ["VIDEO_VALIDATION_FAILED"])


def test_an_optional_value_out_of_range_is_left_out_and_reported():
    url, codes = build_page(priority=7, changefreq="often", lastmod="yesterday")
    assert (url.priority, url.changefreq, url.lastmod) == (None, None, None)
    assert codes == ["INVALID_DATE", "INVALID_CHANGE_FREQ", "INVALID_PRIORITY"]


def test_only_the_first_1000_images_are_kept():
    images = [SitemapImage(loc=f"{HOST}/{number}.jpg") for number in range(1001)]
    url, codes = build_page(images=lambda self, item: images)
    assert (url.images, codes) == (images[:1000], ["IMAGE_VALIDATION_FAILED"])


def test_a_page_stays_when_its_images_method_raises():
    url, codes = build_page(images=lambda self, item: 1 / 0)
    assert (url.images, codes) == ([], ["IMAGE_VALIDATION_FAILED"])


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Expires=60&X-Amz-Signature=secret",
        "AWSAccessKeyId=a&Signature=secret&Expires=1",
        "X-Goog-Signature=secret",
        "se=2025-01-01&sv=1&sig=secret",
        "expires=1767225600&s=secret",
        "token=secret&Expires=1767225600000",
        "hdnts=st%3D1767220000~exp%3D1767225600~hmac%3Dsecret",
        "md5=secret&e=1767225600",
    ],
)
def test_signed_media_urls_are_neither_published_nor_printed(query):
    signed = f"https://cdn.test/a?{query}"
    images = [
        {"loc": signed},
        {"loc": "https://cdn.test/b?w=100&sig=lasting&v=1767225600&size=1767225600"},
    ]
    videos = [VIDEO | {"thumbnail": signed}, VIDEO | {"player_loc": signed}]
    url, _ = build_page(images=lambda self, item: images, videos=lambda self, item: videos)
    assert [image.loc for image in url.images] == [images[1]["loc"]]
    assert [video.player_loc for video in url.videos] == [None]
    printed = command("build_sitemaps").err
    assert "querystring_auth=False for S3 and Google Cloud" in printed
    assert "neither expiration_secs nor sas_token for Azure" in printed
    assert "secret" not in printed


@pytest.mark.parametrize("raising", ["location", "lastmod"])
def test_one_row_of_100_that_raises_is_named_and_the_rest_listed(configure, raising):
    configure(ROWS_PER_SHARD=100)
    add_products(1, *range(3, 101))
    add_products(2, slug="not a slug")
    members = {
        "location": {},
        "lastmod": {"lastmod": lambda self, row: row.get_absolute_url() and None},
    }
    use(products=section(Product.objects.all(), **members[raising]))
    done = command("build_sitemaps")
    assert done.status == 0
    assert done.err.startswith("products pk=2: SITEMAP.ROW_FAILED: NoReverseMatch")
    assert locs() == product_urls(1, *range(3, 101))


def test_problems_are_reported_for_as_long_as_they_last(either_kind):
    add_products(*range(1, 9))
    add_products(9, slug="")
    reports = [build_sitemaps(), build_sitemaps(), build_sitemaps(objects=[(Product, 1)])]
    assert list(map(problems, reports)) == [[("9", "ROW_FAILED")]] * 3
    Product.objects.update(slug="stool")
    assert problems(build_sitemaps()) == []


def test_the_report_is_capped_with_a_total(configure):
    configure(ROWS_PER_SHARD=120)
    add_products(*range(1, 251))
    use(products=section(Product.objects.all(), priority=2))
    lines = command("build_sitemaps").err.splitlines()
    assert (len(lines), "250 in all" in lines[-1]) == (4, True)
    (report,) = build_sitemaps().sections
    assert (len(report.problems), report.problem_count) == (100, 250)


def test_a_problem_is_one_printable_line():
    def fail(self, item):
        raise ValueError("a\x00\x1b[2J\n\ud800")

    use(pages=section(["/a/\x00\ud800"], location=fail))
    assert all(line.isprintable() for line in command("build_sitemaps").err.splitlines())


@pytest.mark.parametrize(
    ("good", "bad", "fails"), [(0, 1, True), (1, 9, False), (9, 10, True), (10, 10, False)]
)
def test_a_section_fails_past_max_bad_rows_with_ten_bad_or_all(configure, good, bad, fails):
    configure(ROWS_PER_SHARD=40)
    add_products(*range(1, good + bad + 1))
    build_sitemaps()
    Product.objects.filter(pk__gt=good).update(slug="")
    assert command("build_sitemaps").status == int(fails)
    assert len(locs()) == (good + bad if fails else good)


def query_a_missing_table(self, item=None):
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"items": lambda self: self.missing}, "AttributeError"),
        ({"items": lambda self: None}, "items() returned None"),
        *(({name: query_a_missing_table}, "no_such_table") for name in ("location", "images")),
    ],
)
def test_a_failed_section_keeps_what_it_had_and_the_others_are_published(members, cause):
    add_products(1, 2)
    build_sitemaps()
    add_products(3, published=False)
    use(products=type("Broken", (Products,), members), about=About)
    done = command("build_sitemaps")
    assert done.status == 1
    assert done.err.startswith("products: SITEMAP.SECTION_FAILED")
    assert cause in done.err
    assert locs() == [*product_urls(1, 2), f"{HOST}/about/"]


def test_keys_of_get_urls_that_are_not_written_are_reported_once():
    class News(Products):
        def get_urls(self, *args, **kwargs):
            return [url | {"teaser": "Today"} for url in super().get_urls(*args, **kwargs)]

    add_products(*range(1, 8))
    use(news=News)
    (report,) = build_sitemaps().sections
    assert (report.urls, report.problem_count) == (7, 1)
    assert "not written: teaser" in report.problems[0].reason


def test_an_apostrophe_is_escaped_in_a_batch_that_needs_no_other_care():
    use(
        pages=section(
            ["/o'clock/"],
            i18n=True,
            alternates=True,
            images=lambda self, item: [{"loc": "/o'clock.jpg", "title": "O'Clock"}],
        )
    )
    build_sitemaps()
    (shard,) = crawl().values()
    assert (shard.xml.count(b"&apos;"), shard.xml.count(b"'")) == (5, 0)


@pytest.mark.parametrize("year", [1951, 2929])
def test_an_implausible_lastmod_is_left_out_and_reported(either_kind, year):
    add_products(1, updated=datetime(1970, 1, 1, tzinfo=UTC))
    add_products(2, updated=datetime(year, 12, 17, tzinfo=UTC))
    (problem,) = build_sitemaps().sections[0].problems
    assert (problem.pk, problem.url) == ("2", *product_urls(2))
    assert f"{year}-12-17 is " in problem.reason
    assert [url.lastmod and url.lastmod.year for url in entries()] == [1970, None]


@pytest.mark.parametrize("lastmod", [date(1969, 12, 31), "2929-01-01"])
def test_an_implausible_constant_lastmod_too(lastmod):
    url, codes = build_page(lastmod=lastmod)
    assert (url.lastmod, codes) == (None, ["INVALID_DATE"])


THUMBNAIL = SimpleNamespace(url="/media/a.jpg")


@pytest.mark.parametrize(
    "images",
    [
        "/media/a.jpg",
        THUMBNAIL,
        Product(cover="a.jpg").cover,
        lazy(lambda: "/media/a.jpg", str)(),
        [Product().cover, None, THUMBNAIL],
        [{"loc": THUMBNAIL}],
        [THUMBNAIL, f"{HOST}/media/a.jpg", {"loc": "media/a.jpg", "title": "Again"}],
    ],
    ids=range(7),
)
def test_an_image_is_a_url_or_anything_that_has_one(images):
    url, codes = build_page(images=lambda self, item: images)
    assert (url.images, codes) == ([SitemapImage(loc=f"{HOST}/media/a.jpg")], [])


def test_a_page_lists_an_image_or_a_video_once_whoever_gives_it(either_kind):
    (product,) = add_products(1)
    Photo.objects.create(product=product, file="a.jpg", alt="The section's")
    AttachedImage.objects.attach(product, loc=f"{HOST}/media/a.jpg", title="Attached")
    AttachedVideo.objects.attach(product, **VIDEO)
    AttachedVideo.objects.attach(product, **VIDEO | {"content_loc": "/other.mp4"})
    videos = Media(**VIDEO) if either_kind is not Products else [VIDEO, VIDEO]
    use(products=section(Product.objects.all(), either_kind, videos=videos))
    assert problems(build_sitemaps()) == []
    (url,) = entries()
    assert ([image.title for image in url.images], len(url.videos)) == (["Attached"], 2)


def test_get_urls_may_give_a_key_for_each_extension():
    story = {
        "title": gettext_lazy("Yes"),
        "publication_date": datetime(2025, 3, 9, 12),
        "publication_name": "The Daily",
        "publication_language": "en",
    }
    given = {"location": f"{HOST}/a/", "images": [THUMBNAIL], "videos": [VIDEO], "news": story}
    url, codes = build_page(get_urls=lambda self, **_: [given])
    assert (len(url.images), len(url.videos), url.news.title, codes) == (1, 1, "Yes", [])
    (shard,) = crawl().values()
    assert_valid(shard.xml)
