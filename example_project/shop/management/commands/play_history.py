from datetime import timedelta

from django.core.management.base import BaseCommand
from django.db.models import F, Max
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import Build, DailyCount, Exclusion, PageChange, Trouble

from ...models import Article, Product


class Command(BaseCommand):
    help = (
        "Give a shop that was never built three months of history for the admin to show. "
        "Every edit and every build is real; only their dates are moved back."
    )

    def handle(self, *args: object, **options: object) -> None:
        if Build.objects.exists():
            return
        products = Product.objects.all()
        last = products.aggregate(last=Max("pk", default=0))["last"]
        # The range grows in steps, to all the products that the shop has.
        products.update(published=False)
        for percent, days in ((70, 21), (78, 14), (84, 20), (97, 12), (100, 19)):
            products.filter(pk__lte=last * percent // 100).update(published=True)
            build_and_wait(days)
        # A careless clean-up takes two of every three articles, which is a sharp fall.
        Article.objects.filter(published_on__year=2024, published_on__month__lte=8).delete()
        build_and_wait(2)
        products.filter(pk=3).update(published=False)
        products.filter(pk=4).update(slug="renamed", updated_at=timezone.now())
        products.filter(pk=5).update(slug="half/half")  # as an import might, past the form's check
        products.filter(pk=6).update(updated_at=timezone.now())
        for product in products.filter(pk=7):
            Exclusion.objects.create(content_object=product, reason="Recalled", author="demo")
        build_and_wait(1)
        self.stdout.write(
            "Played three months of history. Product 3 is unpublished, 4 renamed, "
            "5 has a bad slug, 6 is edited and 7 excluded."
        )


def build_and_wait(days: int) -> None:
    """Build, and then make all that is on record so many days older."""
    build_sitemaps()
    age = timedelta(days=days)
    Build.objects.update(started=F("started") - int(age.total_seconds()))
    Trouble.objects.update(since=F("since") - age.total_seconds())
    PageChange.objects.update(time=F("time") - age)
    Exclusion.objects.update(created=F("created") - age)
    for count in DailyCount.objects.order_by("day"):  # so that none lands on a day that is taken
        count.day -= age
        count.save()
