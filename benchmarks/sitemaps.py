from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F
from django.urls import reverse

from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route, current_site

from .models import Film, Page, Product, SlugifiedProduct


def live_products():
    products = Product.objects.filter(is_live=True).order_by("pk")
    last = settings.SETUP.get("last_key")
    return products.filter(pk__lte=last) if last else products


class Plain(Sitemap):
    def items(self):
        return live_products()

    def lastmod(self, product):
        return product.updated_at


class WithSlugify(Plain):
    def items(self):
        return SlugifiedProduct.objects.filter(is_live=True).order_by("pk")


class OnInstances(WithSlugify):
    infer_columns = False


class Prefetching(Plain):
    def items(self):
        return super().items().prefetch_related("photos")

    def images(self, product):
        return [{"loc": f"/media/{p.file.name}", "title": p.alt} for p in product.photos.all()]


class Declared(QuerySetSitemap):
    location = Route("product", pk=F("pk"), slug=F("slug"))
    lastmod = F("updated_at")

    def items(self):
        return live_products()


class WithImages(Declared):
    images = Media("photos", loc=F("file"), title=F("alt"))


class WithMedia(WithImages):
    videos = Media(
        "clips",
        content_loc=F("file"),
        thumbnail=F("poster"),
        title=F("title"),
        description=F("title"),
    )


class WithScans(Declared):
    images = Media("scans", loc=F("file"), title=F("alt"))


class Translated(Declared):
    location = Route("translated-product", pk=F("pk"), slug=F("slug"))
    i18n = alternates = True


class ImagesByMethod(Plain):
    """The manual's first example."""

    def items(self):
        return super().items().prefetch_related("photos")

    def images(self, product):
        return [{"loc": photo.file.url, "title": photo.alt} for photo in product.photos.all()]


class ImagesByTemplate(Plain):
    template_name = "with_images.xml"

    def items(self):
        return super().items().prefetch_related("photos")


class VideosByMethod(Plain):
    def items(self):
        return Film.objects.order_by("pk")

    def videos(self, film):
        return [
            {
                "content_loc": film.file.url,
                "thumbnail": film.poster.url,
                "title": film.slug,
                "description": film.description,
                "duration": film.seconds,
            }
        ]


class VideosDeclared(QuerySetSitemap, VideosByMethod):
    location = Route("post", pk=F("pk"), slug=F("slug"))
    lastmod = F("updated_at")
    videos = Media(
        content_loc=F("file"),
        thumbnail=F("poster"),
        title=F("slug"),
        description=F("description"),
        duration=F("seconds"),
    )


class AllLanguages(Plain):
    i18n = alternates = True

    def location(self, product):
        return reverse("translated-product", args=[product.pk, product.slug])


class ChosenLanguages(AllLanguages):
    def get_languages_for_item(self, product):
        return ["en", "de"] if product.is_live else ["en"]


class TenantPages(QuerySetSitemap):
    location = Route("page", slug=F("slug"))
    lastmod = F("updated_at")

    def items(self):
        return Page.objects.filter(tenant__host=current_site().host, is_post=False)


class TenantPosts(Sitemap):
    def items(self):
        return Page.objects.filter(tenant__host=current_site().host, is_post=True).order_by("pk")

    def lastmod(self, page):
        return page.updated_at


class FixedPages(Sitemap):
    def items(self):
        return ["about", "contact"]

    def location(self, slug):
        return reverse("page", kwargs={"slug": slug})


SECTION = settings.SETUP.get("section", "Declared")
chosen = {SECTION: globals()[SECTION]}
of_a_tenant = {"pages": TenantPages, "posts": TenantPosts, "fixed": FixedPages}
