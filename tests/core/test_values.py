import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from suave_sitemap_django import core
from suave_sitemap_django.core import (
    Alternate,
    SitemapCode,
    SitemapImage,
    SitemapIndexEntry,
    SitemapNews,
    SitemapUrl,
    SitemapVideo,
)

from .samples import FULL, IMAGE, NEWS, PAGE, SHORT_VIDEO, VIDEO, refused

EVERY_FIELD = [
    (SitemapUrl, FULL | {"news": NEWS}),
    (SitemapNews, NEWS),
    (SitemapImage, IMAGE),
    (SitemapVideo, VIDEO),
    (Alternate, FULL["alternates"][0]),
    (SitemapIndexEntry, {"loc": PAGE, "lastmod": date(2025, 3, 9)}),
]


def test_core_imports_nothing_from_django():
    code = "import sys, suave_sitemap_django.core; print([m for m in sys.modules if m == 'django'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(("model", "data"), EVERY_FIELD)
def test_a_model_with_every_field_survives_dump_and_validate(model, data):
    value = model(**data)
    assert set(data) == set(model.model_fields)
    assert value.model_dump() == data
    assert model.model_validate(value.model_dump()) == value
    assert model.model_validate_json(value.model_dump_json()) == value


@pytest.mark.parametrize(("model", "data"), EVERY_FIELD)
def test_unknown_fields_are_errors(model, data):
    with pytest.raises(core.SitemapError, match="colour: no such field"):
        model(**data, colour="red")


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("https://shop.test/tee/grün tea/", "https://shop.test/tee/gr%C3%BCn%20tea/"),
        ("https://shop.test/tee/gr%C3%BCn%20tea/", "https://shop.test/tee/gr%C3%BCn%20tea/"),
        ("https://shop.test/100%/?a[]=1#x#y", "https://shop.test/100%25/?a%5B%5D=1#x%23y"),
        ("HTTPS://Faß.de/A", "https://xn--fa-hia.de/A"),
        (" http://[::1]:8000/a\\b\n", "http://[::1]:8000/a%5Cb"),
        ("https://shop.test/" + "a" * 2030, "https://shop.test/" + "a" * 2030),
    ],
)
def test_loc_is_a_plain_str_encoded_once_with_an_idna_host(given, written):
    loc = SitemapUrl(loc=given).loc
    assert (type(loc), loc) == (str, written)


@pytest.mark.parametrize(
    "loc",
    [
        "/relative/",
        "ftp://shop.test/a",
        "https:///a/b/c/d",
        "https://shop test/",
        "https://shop.test:99999/",
        "https://user:secret@shop.test/",
        "https://shop.test/\ud800",
        "https://shop.test/" + "a" * 2031,
        "https://shop.test/" + "ü" * 400,
        "http://a.b/",
        None,
    ],
)
def test_a_bad_loc_is_refused(loc):
    with refused("INVALID_URL", field="loc") as caught:
        SitemapUrl(loc=loc)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("priority", [-0.1, 1.1, float("nan"), True, "high", 10**400])
def test_priority_is_zero_to_one(priority):
    with refused("INVALID_PRIORITY", "0.0 to 1.0", field="priority"):
        SitemapUrl(loc=PAGE, priority=priority)


def test_changefreq_is_one_of_the_valid_ones():
    for name in core.VALID_CHANGE_FREQS:
        assert SitemapUrl(loc=PAGE, changefreq=name).changefreq == name
    with refused("INVALID_CHANGE_FREQ", "weekly", field="changefreq"):
        SitemapUrl(loc=PAGE, changefreq="fortnightly")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("rating", 5.1),
        ("rating", -1),
        ("duration", 0),
        ("duration", 28_801),
        ("duration", True),
        ("thumbnail", ""),
        ("title", "\x00 "),
        ("title", "a" * 101),
        ("description", "a" * 2049),
        ("uploader", "a" * 256),
        ("tags", ["a"] * 33),
        ("view_count", -1),
        ("expiration", datetime(2030, 1, 1)),
        ("restriction", {"relationship": "allow", "values": ["BEL"]}),
        ("restriction", {"relationship": "allow", "values": []}),
        ("platform", {"relationship": "maybe", "values": ["tv"]}),
        ("platform", {"relationship": "deny", "values": ["radio"]}),
    ],
)
def test_a_video_value_past_its_limit_is_refused(field, value):
    with refused("VIDEO_VALIDATION_FAILED", field=field):
        SitemapVideo(**{**SHORT_VIDEO, field: value})


def test_video_values_at_their_limits_are_accepted():
    limits = {"rating": 5.0, "duration": 28_800, "title": "a" * 100, "tags": ["a"] * 32}
    assert limits.items() <= SitemapVideo(**{**SHORT_VIDEO, **limits}).model_dump().items()


def test_a_video_needs_a_content_or_a_player_location():
    with refused("VIDEO_VALIDATION_FAILED", field="content_loc|player_loc"):
        SitemapVideo(**{**SHORT_VIDEO, "content_loc": None})


def test_a_video_is_not_its_own_page():
    with refused("VIDEO_VALIDATION_FAILED", field="player_loc"):
        SitemapUrl(loc=PAGE, videos=[{**SHORT_VIDEO, "player_loc": PAGE}])


def test_a_bad_image_names_its_field_also_inside_a_url():
    with refused("IMAGE_VALIDATION_FAILED", field="license"):
        SitemapUrl(loc=PAGE, images=[{**IMAGE, "license": "CC-BY"}])


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("pt-br", "pt-BR"),
        ("pt_BR.UTF-8", "pt-BR"),
        ("zh-hans", "zh-Hans"),
        ("sr_RS@latin", "sr-Latn-RS"),
        ("de_DE@euro", "de-DE"),
        ("ca-valencia", "ca-valencia"),
        ("X-Default", "x-default"),
    ],
)
def test_hreflang_is_written_as_a_bcp_47_tag(given, written):
    assert Alternate(hreflang=given, href=PAGE).hreflang == written


def test_a_bad_hreflang_is_refused():
    with refused("INVALID_HREFLANG", field="hreflang"):
        Alternate(hreflang='en" onload="', href=PAGE)


def test_a_date_is_written_as_a_date_and_a_datetime_in_utc_to_the_second():
    tokyo = datetime(2025, 3, 9, 17, 30, 0, 999_999, timezone(timedelta(hours=9)))
    moments = [date(2025, 3, 9), tokyo, "2025-03-09T00:00:00Z"]
    xml = core.SitemapGenerator().build(SitemapUrl(loc=PAGE, lastmod=m) for m in moments)
    for text in ("2025-03-09", "2025-03-09T08:30:00+00:00", "2025-03-09T00:00:00+00:00"):
        assert f"<lastmod>{text}</lastmod>" in xml


@pytest.mark.parametrize(
    "lastmod",
    [
        datetime(2025, 3, 9, 8, 30),
        "2025-03-09T08:30:00",
        "2025-02-30",
        1_700_000_000,
        datetime.min.replace(tzinfo=timezone(timedelta(hours=9))),
    ],
)
def test_a_naive_datetime_or_a_bad_date_is_refused(lastmod):
    with refused("INVALID_DATE", field="lastmod"):
        SitemapUrl(loc=PAGE, lastmod=lastmod)


def test_characters_that_xml_forbids_are_removed_from_text():
    assert SitemapVideo(**{**VIDEO, "title": "Oak\x00 stool\x0b\ufffe"}).title == "Oak stool"


def test_other_text_stays_text():
    url = SitemapUrl(loc=PAGE, images=[{**IMAGE, "title": "A ]]> <b> &amp;\r\n'\""}])
    parsed = core.parse_sitemap(core.SitemapGenerator().build([url]))
    assert parsed[0].images[0].title == "A ]]> <b> &amp;\r\n'\""


def test_namespace_constants():
    assert core.IMAGE_NS == "http://www.google.com/schemas/sitemap-image/1.1"
    assert core.VIDEO_NS == "http://www.google.com/schemas/sitemap-video/1.1"


def test_a_code_equals_its_text():
    assert all(code == str(code) == f"SITEMAP.{code.name}" for code in SitemapCode)


@pytest.mark.parametrize(
    "action",
    [
        lambda: SitemapUrl(),
        lambda: SitemapUrl.model_validate(None),
        lambda: SitemapUrl.model_validate_json("{"),
        lambda: SitemapUrl(loc=PAGE, images=3),
        lambda: setattr(SitemapUrl(loc=PAGE), "lastmod", datetime.now(UTC).replace(tzinfo=None)),
        lambda: setattr(SitemapImage(**IMAGE), "title", "Frozen"),
    ],
)
def test_every_failure_is_a_sitemap_error_that_can_cross_processes(action):
    with pytest.raises(core.SitemapError) as caught:
        action()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == (caught.value.code, str(caught.value))
    assert "field" in copy.context


def test_a_copy_with_changes_is_validated():
    assert SitemapImage(**IMAGE).model_copy(update={"title": "a\x00"}).title == "a"
    with refused("INVALID_PRIORITY"):
        SitemapUrl(loc=PAGE).model_copy(update={"priority": 7})


def test_a_tag_appended_in_place_is_cleaned_before_it_is_written():
    url = SitemapUrl(**FULL)
    url.videos[0].tags.append("a\x0bb")
    assert core.parse_sitemap(core.SitemapGenerator().build([url]))[0].videos[0].tags[-1] == "ab"


@pytest.mark.parametrize("kind", [SitemapImage, SitemapVideo])
def test_the_table_of_fields_and_its_model_agree(kind):
    in_model = [(name, field.is_required()) for name, field in kind.model_fields.items()]
    assert [(name, field.required) for name, field in kind.table.items()] == in_model
