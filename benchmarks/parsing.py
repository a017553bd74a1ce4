"""Whether the parser's time grows with its input and no faster."""

import timeit

from suave_sitemap_django.core import SitemapGenerator, parse_sitemap


def seconds_to_parse(urls):
    xml = SitemapGenerator().build(
        {"loc": f"https://shop.test/{n}/", "lastmod": "2025-03-09T08:30:00Z"} for n in range(urls)
    )
    if len(parse_sitemap(xml)) != urls:
        raise AssertionError("the parser lost URLs")
    return min(timeit.repeat(lambda: parse_sitemap(xml), "gc.enable()", number=1, repeat=5))


def parser_scaling():
    few, many = seconds_to_parse(5_000), seconds_to_parse(50_000)
    return f"parse_sitemap: 5,000 URLs in {few:.2f} s, 50,000 in {many:.2f} s ({many / few:.1f}x)."
