"""The least that any tool must do. No checks, state or ORM: fetch by key, format, gzip, write."""

from collections import defaultdict
from itertools import count

from django.db import connection
from zlib_ng import gzip_ng

from suave_sitemap_django.core.markup import URLSET_END, URLSET_START

from .measuring import OUT, empty_folder, timed
from .verifying import folder, verify

_PRODUCTS = (
    "SELECT id, slug, CAST(updated_at AS text) FROM benchmarks_product"
    " WHERE is_live AND id > %s ORDER BY id LIMIT 10000"
)
_PHOTOS = (
    "SELECT product_id, file, alt FROM benchmarks_photo"
    " WHERE product_id BETWEEN %s AND %s ORDER BY product_id, id"
)


def pages(urls):
    return _measure(_entries, urls)


def pages_with_images(urls):
    return _measure(_entries_with_images, urls, images="photos")


def _measure(entries, urls, **expected):
    empty_folder()
    figures = timed(lambda: _write(entries))
    verify(folder(), urls, **expected)
    return figures


def _write(entries):
    last = 0
    with connection.cursor() as cursor:
        for number in count(1):
            cursor.execute(_PRODUCTS, [last])
            if not (rows := cursor.fetchall()):
                return
            last = rows[-1][0]
            xml = f"{URLSET_START}{''.join(entries(cursor, rows))}{URLSET_END}".encode()
            (OUT / f"{number}.xml.gz").write_bytes(gzip_ng.compress(xml, 6))


def _entries(cursor, rows):
    return [
        f"<url><loc>https://shop.test/products/{key}/{slug}/</loc>"
        f"<lastmod>{time[:10]}T{time[11:19]}+00:00</lastmod></url>\n"
        for key, slug, time in rows
    ]


def _entries_with_images(cursor, rows):
    cursor.execute(_PHOTOS, [rows[0][0], rows[-1][0]])
    images = defaultdict(str)
    for key, file, alt in cursor.fetchall():
        images[key] += (
            f"<image:image><image:loc>https://shop.test/media/{file}</image:loc>"
            f"<image:title>{alt}</image:title></image:image>"
        )
    return [
        f"<url><loc>https://shop.test/products/{key}/{slug}/</loc>"
        f"<lastmod>{time[:10]}T{time[11:19]}+00:00</lastmod>{images[key]}</url>\n"
        for key, slug, time in rows
    ]
