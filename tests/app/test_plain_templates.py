"""Plain output is read without the parser, and gives just what the parser would."""

from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core.protocol import IMAGE_NS, SITEMAP_NS
from suave_sitemap_django.reading import templates
from tests.support.effort import examples
from tests.support.shop import HOST, crawl, section, use
from tests.support.templates import install

USUAL = f'<urlset xmlns="{SITEMAP_NS}" xmlns:image="{IMAGE_NS}">%s</urlset>'
FRAMES = [
    *[USUAL] * 8,
    f'<urlset xmlns="{SITEMAP_NS}">%s</urlset>',
    f'<urlset xmlns="{SITEMAP_NS}" xmlns:image="urn:other">%s</urlset>',
    *(USUAL % inner for inner in ["<!-- %s -->", "<a>%s</a>", "<url ><loc>/b</loc></url >%s"]),
]
URLS = [*[f"{HOST}/a", "/b", " /é &amp; x\n", "/c?a=&#x27;"] * 4, "//cdn.test/a", "a.jpg", "", "/&"]
TEXTS = ["Oak", " a\n&lt;b&gt; ", "", "\xa0", "a\r\nb", "&amp;amp;", "<![CDATA[a]]>"]
VALUES = {
    "lastmod": ["2025-01-02", "2025-01-02T03:04:05", "2025-01-02T03:04+02:00", "1904-01-01", "x"],
    "changefreq": ["daily", "never", "Daily", ""],
    "priority": ["0.50", "1", "0", "0,5", ""],
}


def element(name, texts):
    return st.sampled_from(texts).map(lambda text: f"<{name}>{text}</{name}>")


def parent(name, first, others):
    children = st.tuples(first, st.lists(st.one_of(others), max_size=2))
    return children.map(lambda both: f"<{name}>\n {both[0]}{' '.join(both[1])}</{name}>")


texts = [element(f"image:{name}", TEXTS) for name in ("title", "caption")]
image = parent("image:image", element("image:loc", URLS), texts)
details = [element(name, values) for name, values in VALUES.items()]
entry = parent("url", element("loc", URLS), [image, image, *details])


def test_the_same_files_and_problems(request, configure):
    project = request.getfixturevalue("settings")
    project.TIME_ZONE = "Asia/Tokyo"
    configure(MAX_BAD_ROWS=1, MAX_SHRINK=1)
    install(project, {"own.xml": "{{ urlset.0.item.1|safe }}"})
    shortcuts = []

    def plain_entries(*arguments, real=templates._plain_entries):
        shortcuts.append(real(*arguments))
        return shortcuts[-1]

    def built(shortcut):
        with mock.patch.object(templates, "_plain_entries", side_effect=shortcut):
            problems = build_sitemaps(force=True).sections[0].problems
        return problems, [shard.xml for shard in crawl().values()]

    @settings(max_examples=examples(150))
    @given(st.sampled_from(FRAMES), st.lists(entry, min_size=1, max_size=2))
    def check(frame, entries):
        items = [("/a", frame % "".join(entries))]
        use(pages=section(items, location=lambda self, item: item[0], template_name="own.xml"))
        assert built(plain_entries) == built(ValueError)

    check()
    assert shortcuts
