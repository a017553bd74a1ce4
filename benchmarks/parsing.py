"""Whether the parser's time grows with its input and no faster."""

from suave_sitemap_django.core import SitemapGenerator, parse_sitemap

from .measuring import expect, median_seconds


def parse(count):
    locs = [f"https://shop.test/{number}/" for number in range(count)]
    xml = SitemapGenerator().build({"loc": loc, "lastmod": "2025-03-09T08:30:00Z"} for loc in locs)
    expect([url.loc for url in parse_sitemap(xml)] == locs, "the parser lost URLs")
    return {"seconds": median_seconds(lambda: parse_sitemap(xml), 3)}
