"""The same rows on every run."""

import random
from datetime import datetime, timedelta

from django.db import connection, transaction

from .models import Clip, Photo, Product

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_dice = random.Random(0)
WORDS = ["".join(_dice.choices(_SYLLABLES, k=_dice.randint(2, 4))) for _ in range(2000)]
START = datetime(2024, 1, 1)
BATCH = 50_000


def grow(rows, with_media):
    for first in range(Product.objects.count() + 1, rows + 1, BATCH):
        dice = random.Random(first)
        keys = range(first, min(first + BATCH, rows + 1))
        slugs = {key: "-".join(dice.choices(WORDS, k=4)) for key in keys}
        times = (str(START + timedelta(seconds=dice.random() * 31e6)) for _ in keys)
        _insert(Product, "id, slug, updated_at", zip(keys, slugs.values(), times, strict=True))
        if with_media:
            photos = ((k, f"photos/{k}-{n}.jpg", slugs[k]) for k in keys for n in (1, 2))
            clips = ((k, f"clips/{k}.mp4", f"clips/{k}.jpg", slugs[k]) for k in keys if k % 10 == 0)
            _insert(Photo, "product_id, file, alt", photos)
            _insert(Clip, "product_id, file, poster, title", clips)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")


@transaction.atomic
def _insert(model, columns, rows):
    target = f"{model._meta.db_table} ({columns})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join("%s" for _ in columns.split(","))
            cursor.executemany(f"INSERT INTO {target} VALUES ({marks})", list(rows))
