import random
from argparse import ArgumentParser
from datetime import UTC, datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from django.core.management.base import BaseCommand
from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone
from django.utils.text import slugify

from suave_sitemap_django.models import AttachedVideo
from suave_sitemap_django.storage import DjangoStorageAdapter

from ...models import Article, Photo, Product

COLOURS = ["peru", "seagreen", "steelblue", "tomato"]
STYLES = [
    "Oak",
    "Walnut",
    "Linen",
    "Copper",
    "Crème brûlée",
    "Grün",
    "Salt & pepper",
    "備前",
    "Тула",
]
THINGS = ["stool", "teapot", "lamp", "bowl", "tray", "chef's knife", "vase"]
NEWS = ["Oak & ash are back", "The kiln is lit", "We have moved"]
START = datetime(2024, 1, 1, tzinfo=UTC)
BATCH = 5000


class Command(BaseCommand):
    help = "Add products up to this number. What was edited or deleted since stays so."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("products", type=int)
        parser.add_argument("--editor", action="store_true", help="Add the admin user demo:demo.")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["editor"] and not User.objects.filter(username="demo").exists():
            User.objects.create_superuser("demo", password="demo")
        for colour in COLOURS:
            picture = (
                '<svg xmlns="http://www.w3.org/2000/svg" width="160" height="120">'
                f'<rect width="160" height="120" rx="12" fill="{colour}"/></svg>'
            )
            DjangoStorageAdapter(default_storage).write(f"photos/{colour}.svg", picture.encode())
        if not last_key_used(Article):
            add_news()
        for first in range(last_key_used(Product) + 1, options["products"] + 1, BATCH):
            add_rows(range(first, min(first + BATCH, options["products"] + 1)))
        self.stdout.write(
            f"{Product.objects.count():,} products, {Article.objects.count():,} articles."
        )


def last_key_used(model: type[Model]) -> int:
    """Return the highest key that SQLite has stored for a model, also if that row is deleted."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT MAX(seq) FROM sqlite_sequence WHERE name = %s", [model._meta.db_table]
        )
        return cursor.fetchone()[0] or 0


@transaction.atomic
def add_rows(numbers: range) -> None:
    products = Product.objects.bulk_create(map(make_product, numbers))
    Photo.objects.bulk_create(
        Photo(product=product, file=photo_of(product.pk + side), alt=product.name)
        for product in products
        for side in range(product.pk % 3)
    )
    Article.objects.bulk_create(
        (make_article(product) for product in products if product.pk % 20 == 0),
        ignore_conflicts=True,  # an editor may have taken the slug
    )
    for product in products:
        if product.pk % 100 == 0:
            AttachedVideo.objects.attach(
                product,
                title=f"Making the {product.name}",
                description="From the workshop, in two minutes.",
                thumbnail=default_storage.url(photo_of(product.pk)),
                player_loc=f"https://videos.example/embed/{product.pk}",
                duration=timedelta(minutes=2),
            )


def add_news() -> None:
    for age, title in enumerate(NEWS):
        day = timezone.localdate() - timedelta(days=age)
        Article.objects.create(
            title=title, slug=slugify(title), cover=photo_of(age), published_on=day
        )


def photo_of(number: int) -> str:
    return f"photos/{COLOURS[number % len(COLOURS)]}.svg"


def make_product(number: int) -> Product:
    dice = random.Random(number)
    name = f"{dice.choice(STYLES)} {dice.choice(THINGS)}"
    updated_at = START + timedelta(seconds=dice.randrange(365 * 86_400))
    return Product(pk=number, name=name, slug=name.lower().replace(" ", "-"), updated_at=updated_at)


def make_article(product: Product) -> Article:
    title = f"Caring for your {product.name}"
    return Article(
        title=title,
        slug=slugify(f"{title} {product.pk}", allow_unicode=True),
        cover=photo_of(product.pk),
        published_on=product.updated_at.date(),
    )
