"""Django's view and our build, on a section of shapes.py."""

import gzip
import re

from django.contrib.sitemaps.views import sitemap
from django.test import RequestFactory

from suave_sitemap_django.api import build_sitemaps

from .measuring import OUT, empty_folder, expect, timed, unpublish
from .shapes import chosen
from .verifying import folder, shards

_KEY = re.compile(r"<loc>https://shop\.test/[^<]*?(\d+)/[^/]+/</loc>")


def write_djangos_pages(sections):
    (section,) = sections.values()
    for page in section().paginator.page_range:
        request = RequestFactory().get("/", {"p": page}, secure=True, SERVER_NAME="shop.test")
        xml = sitemap(request, sections).render().content
        (OUT / f"{page}.xml.gz").write_bytes(gzip.compress(xml, 6))


def django(urls):
    empty_folder()
    figures = timed(lambda: write_djangos_pages(chosen))
    _verify(folder(), urls)
    return figures


def ours(urls, bad_rows=False):
    unpublish()
    reports = []
    figures = timed(lambda: reports.append(build_sitemaps()))
    (built,) = reports[0].sections
    expect(reports[0].ok and not reports[0].warnings, reports[0])
    expect(built.problem_count < urls / 50, built.problem_count)
    _verify(shards(), urls - built.problem_count * bad_rows)
    return figures


def _verify(documents, urls):
    """Counts the URLs, and compares each file's first and last with what the methods give."""
    section, count = chosen["posts"](), 0
    rows = section.items()
    rows = section.model.objects.all() if isinstance(rows, list) else rows
    for xml in documents:
        count += xml.count(b"<url>")
        for start in (xml.find(b"<url>"), xml.rfind(b"<url>")):
            entry = xml[start : xml.index(b"</url>", start)].decode()
            item = rows.get(pk=_KEY.search(entry)[1])
            expect(f"{section.location(item)}</loc><lastmod>" in entry, entry)
    expect(count == urls, f"found {count} URLs in place of {urls}")
