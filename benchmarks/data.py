"""The same rows on every run. A few are made here, and the database copies them."""

import random
from datetime import UTC, datetime, timedelta

from django.db import connection

from .models import Category, OddPost, Photo, Post, Product, Scan
from .sizes import HIDDEN_EVERY, SCANS_PER_ROW, last_key

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_START = datetime(2024, 1, 1, tzinfo=UTC)
# Their XML is several times gzip's window, so the copies compress no better than new rows would.
_ORIGINALS = 100 * HIDDEN_EVERY
_MOST_COPIES = 50_000 * HIDDEN_EVERY


def grow(urls, body_bytes, with_media, with_posts):
    """Until `urls` products are live."""
    if not Product.objects.exists():
        Product.objects.bulk_create(originals())
    while (rows := Product.objects.latest("pk").pk) < last_key(urls):
        _execute(
            "INSERT INTO benchmarks_product (id, slug, body, is_live, updated_at)"
            f" SELECT id + {rows}, slug, SUBSTR(body, 1, {body_bytes}), is_live, updated_at"
            " FROM benchmarks_product"
            f" WHERE id <= {min(rows, last_key(urls) - rows, _MOST_COPIES)} ORDER BY id"
        )
    if with_media:
        _add_media()
    if with_posts:
        _add_posts(urls)
    analyze = {"postgresql": "VACUUM ANALYZE", "mysql": "ANALYZE TABLE benchmarks_product"}
    _execute(analyze.get(connection.vendor, "ANALYZE"))


def originals():
    dice = random.Random(0)
    words = ["".join(dice.choices(_SYLLABLES, k=dice.randint(2, 4))) for _ in range(2000)]
    for key in range(1, _ORIGINALS + 1):
        yield Product(
            pk=key,
            slug="-".join(dice.choices(words, k=4)),
            body=" ".join(dice.choices(words, k=80))[:300],
            is_live=key % HIDDEN_EVERY != 0,
            updated_at=_START + timedelta(seconds=dice.random() * 31e6),
        )


def _add_posts(urls):
    """Fills the tables of shapes.py, with the slugs and dates of the products."""
    categories = Category.objects.bulk_create(Category(pk=n, slug=f"topic-{n}") for n in range(50))
    cyrillic = str.maketrans("bdfgklmnprstvaeiou", "бдфгклмнпрстваеиоу")
    posts, odd_posts = [], []
    for product in originals():
        key, slug, updated = product.pk, product.slug, product.updated_at
        shared = {"pk": key, "is_live": product.is_live, "slug": slug, "updated_at": updated}
        shared["category"] = categories[key % len(categories)]
        title, is_odd = slug.replace("-", " ").capitalize(), key % 100 == 37
        posts.append(
            Post(
                **shared,
                title=title,
                is_featured=key % 10 == 0,
                published_at=updated,
                body=product.body,
            )
        )
        odd_posts.append(
            OddPost(
                **shared,
                refused_slug=f"{slug}/2" if is_odd else slug,
                accented_slug=f"{slug}-café" if is_odd else slug,
                cyrillic_slug=slug.translate(cyrillic),
                implausible_date=updated.replace(year=1904) if is_odd else updated,
                null_category=None if is_odd else shared["category"],
            )
        )
    for model, first in [(Post, posts), (OddPost, odd_posts)]:
        model.objects.bulk_create(first)
        table = model._meta.db_table
        columns = ", ".join(field.column for field in model._meta.fields[1:])
        while (rows := model.objects.count()) < last_key(urls):
            _execute(
                f"INSERT INTO {table} (id, {columns}) SELECT id + {rows}, {columns} FROM {table}"
                f" WHERE id <= {last_key(urls) - rows} ORDER BY id"
            )


def _add_media():
    done = Photo.objects.count() // 2
    _execute(
        "INSERT INTO benchmarks_photo (product_id, file, alt)"
        " SELECT id, 'photos/' || id || '-' || n || '.jpg', slug"
        " FROM benchmarks_product, (SELECT 1 AS n UNION SELECT 2) AS two"
        f" WHERE id > {done} ORDER BY id, n"
    )
    _execute(
        "INSERT INTO benchmarks_clip (product_id, file, poster, title)"
        " SELECT id, 'clips/' || id || '.mp4', 'clips/' || id || '.jpg', slug"
        f" FROM benchmarks_product WHERE id > {done} AND id % 10 = 0 ORDER BY id"
    )
    _execute(
        "INSERT INTO benchmarks_film (id, slug, description, file, poster, seconds, updated_at)"
        " SELECT id, slug, SUBSTR(body, 1, 100), 'films/' || id || '.mp4',"
        " 'films/' || id || '.jpg', 60 + id % 600, updated_at FROM benchmarks_product"
        f" WHERE id > {done} AND is_live ORDER BY id"
    )


def add_scans(urls):
    _execute(
        "INSERT INTO benchmarks_scan (product_id, file, alt)"
        " SELECT own.id, 'scans/' || own.id || '-' || other.id || '.jpg', other.slug"
        " FROM benchmarks_product AS own, benchmarks_product AS other"
        f" WHERE own.id > {Scan.objects.count() // SCANS_PER_ROW} AND own.id <= {last_key(urls)}"
        f" AND other.id <= {SCANS_PER_ROW} ORDER BY own.id, other.id"
    )
    _execute("ANALYZE benchmarks_scan")


def _execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
