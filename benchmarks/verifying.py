"""No time is used until the files that were written have passed this."""

import re
from collections import Counter

from django.db.models import Count
from zlib_ng import gzip_ng

from suave_sitemap_django.models import Shard
from suave_sitemap_django.storage.shards import read_shard_xml

from .measuring import OUT, expect
from .models import Product
from .sitemaps import live_products

_TAGS = ("<url>", "<image:image>", "<video:video>", "<xhtml:link ")
_KEY = re.compile(r"<loc>https://shop\.test(?:/en|/de)?/products/(\d+)/")


def folder():
    return (gzip_ng.decompress(file.read_bytes()) for file in OUT.rglob("*.gz"))


def shards():
    return map(read_shard_xml, Shard.objects.iterator())


def verify(documents, urls, images=None, videos=None, languages=1):
    """Counts every tag, and compares each file's first and last entry with their rows.

    `images` and `videos` name relations of Product.
    """
    counts = Counter()
    for xml in documents:
        counts.update({tag: xml.count(tag.encode()) for tag in _TAGS})
        if (first := xml.find(b"<url>")) >= 0:
            for start in (first, xml.rfind(b"<url>")):
                _compare(xml[start : xml.index(b"</url>", start)].decode(), images)
    media = [live_products().aggregate(n=Count(r))["n"] if r else 0 for r in (images, videos)]
    links = urls * languages**2 if languages > 1 else 0
    expected = Counter(dict(zip(_TAGS, [urls * languages, *media, links], strict=True)))
    expect(counts == expected, f"found {counts} in place of {expected}")


def _compare(entry, images):
    product = Product.objects.get(pk=_KEY.search(entry)[1], is_live=True)
    parts = [f"{product.get_absolute_url()}</loc>", f"<lastmod>{product.updated_at.date()}"]
    if images:
        parts += [f"{each.file.url}</image:loc>" for each in getattr(product, images).all()]
    expect(all(part in entry for part in parts), f"{entry[:1000]} is not product {product.pk}")
