from django.contrib.sitemaps import Sitemap
from django.db.models import F

from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route

from .models import Product


class Methods(Sitemap):
    def items(self):
        return Product.objects.order_by("pk")

    def lastmod(self, product):
        return product.updated_at


class Prefetching(Methods):
    def items(self):
        return super().items().prefetch_related("photos")

    def images(self, product):
        return [{"loc": f"/media/{p.file.name}", "title": p.alt} for p in product.photos.all()]


class Declared(QuerySetSitemap):
    location = Route("product", pk=F("pk"), slug=F("slug"))
    lastmod = F("updated_at")

    def items(self):
        return Product.objects.all()


class DeclaredWithMedia(Declared):
    images = Media("photos", loc=F("file"), title=F("alt"))
    videos = Media(
        "clips",
        content_loc=F("file"),
        thumbnail=F("poster"),
        title=F("title"),
        description=F("title"),
    )


plain = {"products": Methods}
ours = {
    "methods": Methods,
    "prefetching": Prefetching,
    "declared": Declared,
    "media": DeclaredWithMedia,
}
