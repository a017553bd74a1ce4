"""`check_sitemaps FILE` and a build are given the same values, and must object to the same ones."""

import hashlib
import random
from datetime import timedelta
from xml.sax.saxutils import escape

import pytest

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import SitemapIndexGenerator
from suave_sitemap_django.core.protocol import IMAGE_NS, NEWS_NS, SITEMAP_NS, VIDEO_NS, XHTML_NS
from suave_sitemap_django.models import Shard
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.support.shop import HOST, NOON, add_products, command, entries, section, use
from tests.testapp.models import Product

from .test_check_command import STORY, A, check, xml

pytestmark = pytest.mark.usefixtures("clock")

CDN = "https://cdn.test"
BAD_URLS = [
    "ftp://cdn.test/a",
    "https://ann:secret@cdn.test/a",
    f"{CDN}/{'a' * 2048}",
    f"{CDN}/a?X-Amz-Signature=secret",
    f"{CDN}/a?token=secret&expires=1900000000",
]
MOMENTS = ["2025-03-09", "2025-03-09T08:30:00+02:00"], ["2025-02-30", "yesterday", "2025-03"]
# For each field, values that a build writes and values that it does not.
PAGE = {
    "lastmod": (
        [*MOMENTS[0], "1970-01-01", "2026-03-10", "2026-03-11T01:00:00+02:00"],
        [*MOMENTS[1], "1951-12-17", "2929-01-01", "2026-03-11", "1970-01-01T01:00:00+02:00"],
    ),
    "changefreq": (["daily", "never"], ["often"]),
    "priority": (["0", "0.5", "1.0"], ["1.1", "-1", "high", "nan"]),
}
IMAGE = {
    "loc": ([f"{CDN}/a.jpg", f"{CDN}/a.jpg?v=1700000000"], BAD_URLS),
    "license": ([f"{CDN}/terms"], BAD_URLS),
}
VIDEO = {
    "thumbnail": ([f"{CDN}/t.jpg"], BAD_URLS),
    "title": (["Oak & ash", "a" * 100], ["a" * 101, " "]),
    "description": (["A stool"], ["a" * 2049]),
    "content_loc": ([f"{CDN}/v.mp4"], BAD_URLS),
    "player_loc": ([f"{CDN}/player"], BAD_URLS),
    "duration": (["1", "28800"], ["0", "28801", "2:30"]),
    "expiration": MOMENTS,
    "rating": (["0", "5.0"], ["5.1"]),
    "view_count": (["0"], ["-1"]),
    "live": (["yes", "no"], ["maybe"]),
    "uploader": (["Ann"], ["a" * 256]),
}
LINK = {"lang_code": (["de", "pt-BR"], ["german"]), "location": ([f"{CDN}/de/"], BAD_URLS[:3])}
ELEMENTS = {"thumbnail": "thumbnail_loc", "expiration": "expiration_date"}
KINDS = {"page": PAGE, "image": IMAGE, "video": VIDEO, "link": LINK}
FAULTS = [
    (kind, field, value)
    for kind, fields in KINDS.items()
    for field, (_, bad) in fields.items()
    for value in bad
]


def urlset(*bodies):
    prefixes = {"image": IMAGE_NS, "video": VIDEO_NS, "news": NEWS_NS, "xhtml": XHTML_NS}
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in prefixes.items())
    urls = "".join(f"<url>{body}</url>" for body in bodies)
    return f'<urlset xmlns="{SITEMAP_NS}" {declared}>{urls}</urlset>'


def tags(prefix, values):
    named = {prefix + ELEMENTS.get(field, field): text for field, text in values.items()}
    return "".join(f"<{name}>{escape(text)}</{name}>" for name, text in named.items())


def as_xml(loc, page, image, video, link):
    return (
        f"<loc>{loc}</loc>{tags('', page)}"
        f'<xhtml:link rel="alternate" hreflang="en" href="{loc}"/>'
        f'<xhtml:link rel="alternate" hreflang="{link["lang_code"]}" href="{link["location"]}"/>'
        f"<image:image>{tags('image:', image)}</image:image>"
        f"<video:video>{tags('video:', video)}</video:video>"
    )


def as_dict(loc, page, image, video, link):
    links = [{"lang_code": "en", "location": loc}, link]
    extensions = {"images": [image], "videos": [video], "alternates": links}
    return {"item": loc, "location": loc, **page, **extensions}


def codes_by_page(lines):
    return {tuple(line.split(": ")[1:3]) for line in lines if "SITEMAP." in line}


def test_the_check_objects_to_a_value_exactly_when_a_build_does(tmp_path, configure):
    choice = random.Random(24)
    faults = [*([fault] for fault in FAULTS), *(choice.sample(FAULTS, 3) for _ in range(60))]
    pages = {}
    for number, own_faults in enumerate(faults + [[]] * 40):
        page = pages[f"{HOST}/{number}/"] = {
            kind: {field: choice.choice(good) for field, (good, _) in fields.items()}
            for kind, fields in KINDS.items()
        }
        for kind, field, value in {fault[0]: fault for fault in own_faults}.values():
            page[kind][field] = value
    urls = [as_dict(loc, **page) for loc, page in pages.items()]
    configure(ROWS_PER_SHARD=1000)
    built = set()
    for start in range(0, len(urls), 20):  # a report lists only so many problems
        use(pages=section(["/"], get_urls=lambda self, at=start, **_: urls[at : at + 20]))
        (report,) = build_sitemaps(force=True).sections
        built |= {(problem.url, problem.code) for problem in report.problems}
        assert command("check_sitemaps").status == 0
    lines = check(tmp_path, urlset(*(as_xml(loc, **page) for loc, page in pages.items())))[1]
    assert codes_by_page(lines) == built
    assert {url for url, _ in built} == set(list(pages)[: len(faults)])
    assert [line for line in lines if "secret" in line] == []


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland", "America/Los_Angeles"])
@pytest.mark.parametrize("field", ["updated", "day"])
def test_the_check_objects_to_the_stories_that_a_news_section_leaves_out(
    tmp_path, settings, field, zone
):
    settings.TIME_ZONE = zone
    for key, hours in enumerate([-45_000, -72, -49, -48, -47, -24, 0, 1, 24, 48], start=1):
        moment = NOON + timedelta(hours=hours)
        add_products(key, updated=moment, day=moment.date())
    rows = Product.objects.all()
    use(news=section(rows, NewsSitemap, publication_name="Daily", date_field=field))
    build_sitemaps()
    stories = {
        HOST + row.get_absolute_url(): {**STORY, "publication_date": getattr(row, field)}
        for row in rows
    }
    left_out = stories.keys() - {url.loc for url in entries()}
    lines = check(tmp_path, xml(*({"loc": loc, "news": news} for loc, news in stories.items())))[1]
    assert codes_by_page(lines) == {(loc, "SITEMAP.NEWS_VALIDATION_FAILED") for loc in left_out}
    assert 4 <= len(left_out) < len(stories)


FILM = {"thumbnail": f"{CDN}/t.jpg", "title": "Oak", "description": "A stool"}
FILM |= {"content_loc": f"{CDN}/v.mp4", "live": True, "publication_date": NOON, "duration": 9}
FILM |= {"restriction": {"relationship": "allow", "values": ["GB"]}}
FULL = xml(
    {
        "loc": A,
        "alternates": [{"hreflang": "en", "href": A}, {"hreflang": "pt-BR", "href": f"{CDN}/pt/"}],
        "images": [{"loc": f"{CDN}/a.jpg"}, {"loc": f"{CDN}/b.jpg"}],
        "videos": [FILM, {**FILM, "content_loc": f"{CDN}/w.mp4"}],
        "news": STORY,
    }
)


@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        (">en<", ">en-US<", "NEWS_VALIDATION_FAILED: Invalid news story language: 'en-US'"),
        *(
            (uri, uri.replace("http:", "https:"), "PARSE_FAILED: The namespace of <")
            for uri in (SITEMAP_NS, IMAGE_NS, VIDEO_NS, NEWS_NS, XHTML_NS)
        ),
        ("pt-BR", "pt_BR", "INVALID_HREFLANG"),
        ("/pt/", "/p t/", "INVALID_URL: Invalid alternate href: it is not percent-encoded"),
        ("/a.jpg", "/ä.jpg", "IMAGE_VALIDATION_FAILED"),
        (">yes<", ">true<", "VIDEO_VALIDATION_FAILED"),
        (">GB<", ">gb<", "VIDEO_VALIDATION_FAILED"),
        ('"allow"', '"Allow"', "VIDEO_VALIDATION_FAILED"),
        (">9<", ">9.0<", "VIDEO_VALIDATION_FAILED"),
        ("T12:00:00+00:00</video", "T12:00:00</video", "VIDEO_VALIDATION_FAILED"),
        (":00+00:00</news", "+00:00</news", "NEWS_VALIDATION_FAILED"),
        (f"{CDN}/v.mp4", A, "VIDEO_VALIDATION_FAILED"),
        ("/b.jpg", "/a.jpg", "DUPLICATE_URL: It lists the image"),
        ("/w.mp4", "/v.mp4", "DUPLICATE_URL: It lists the video"),
        ("pt-BR", "en", "DUPLICATE_URL: It lists the hreflang 'en' 2 times."),
        ("</loc>", "</loc><lastMod>2025-03-09</lastMod>", "UNKNOWN_KEYS"),
        ("</url>", "</url><note/>", "UNKNOWN_KEYS"),
        ("<news:title>", "<news:genres>Ode</news:genres><news:title>", "NEWS_VALIDATION_FAILED"),
    ],
)
def test_what_a_build_would_write_otherwise_is_a_finding(tmp_path, right, wrong, finding):
    assert check(tmp_path, FULL)[0] == 0
    status, lines = check(tmp_path, FULL.replace(right, wrong, 1))
    assert (status, f"SITEMAP.{finding}" in lines[0]) == (1, True)
    assert len({line.partition("SITEMAP.")[2].partition(":")[0] for line in lines}) == 1


def test_a_fault_of_the_whole_file_is_named_once(tmp_path):
    image = f"<image:image><image:loc>{CDN}/a.jpg</image:loc></image:image>"
    document = urlset(*(f"<loc>{A}{number}</loc><title>A</title>{image}" for number in range(9)))
    assert len(check(tmp_path, document.replace("http://www.google", "https://www.google"))[1]) == 2


def test_an_index_has_the_same_rule_for_its_dates(tmp_path):
    index = SitemapIndexGenerator().build([{"loc": A, "lastmod": "2929-01-01"}])
    (line,) = check(tmp_path, index)[1]
    assert line.endswith("lastmod: 2929-01-01 is more than a year ahead.")


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"thumbnail": f'{CDN}/r.jpg" alt="Stool">'}, "HTML was copied"),
        ({"content_loc": f'{CDN}/v.mp4"'}, "HTML was copied"),
        (
            {"content_loc": "https://youtu.be/oak"},
            "www.youtube.com/embed/oak as player_loc",
        ),
        ({"player_loc": "https://vimeo.com/1"}, "https://player.vimeo.com/video/1 as player_loc"),
    ],
)
def test_markup_and_video_pages_are_found_in_any_file(tmp_path, fields, advice):
    use(pages=section(["/a/"], videos=lambda self, page: [FILM | fields]))
    build_sitemaps()
    (published,) = command("check_sitemaps").out.splitlines()
    (given,) = check(tmp_path, xml({"loc": A, "videos": [FILM | fields]}))[1]
    assert published.partition(": ")[2] == given.partition(": ")[2]
    assert advice in given


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("/a/</loc>", "/a b/</loc>"),
        ("2025-03-09</lastmod>", "1951-03-09</lastmod>"),
        ("2025-03-09</lastmod>", "2025-03-09 08:30Z</lastmod>"),
        (">daily<", ">often<"),
        (">0.5<", ">5<"),
        ("pt-BR", "pt_BR"),
        ("/pt/", "/p t/"),
        ("/a.jpg", "/a.jpg?x=1&amp;X-Amz-Signature=1"),
        (">Oak<", f">{'a' * 101}<"),
        (">Oak<", ">Oak & ash<"),
        (">9<", ">0<"),
        (">yes<", ">true<"),
        (">GB<", ">gb<"),
    ],
)
def test_a_published_file_gets_the_findings_of_a_given_one(tmp_path, monkeypatch, right, wrong):
    """As if an earlier release, with other rules, had written it."""
    page = {"loc": A, "lastmod": "2025-03-09", "changefreq": "daily", "priority": 0.5}
    links = [{"hreflang": "en", "href": A}, {"hreflang": "pt-BR", "href": f"{CDN}/pt/"}]
    media = {"images": [{"loc": f"{CDN}/a.jpg"}], "videos": [FILM], "alternates": links}
    document = xml(page | media).replace(right, wrong, 1).encode()
    use(pages=section(["/a/"]))
    build_sitemaps()
    Shard.objects.update(digest=hashlib.sha256(document).hexdigest())
    monkeypatch.setattr(
        "suave_sitemap_django.auditing.file_audit.read_shard_xml", lambda _: document
    )
    published = command("check_sitemaps").out.replace(f"{HOST}/sitemap-pages-1.xml.gz", "1.xml")
    assert check(tmp_path, document) == (1, published.splitlines())
