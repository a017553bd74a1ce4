from django.contrib.sitemaps import Sitemap
from django.db.models import F, QuerySet
from django.urls import reverse
from django.utils import timezone

from suave_sitemap_django.sitemaps import Media, NewsSitemap, QuerySetSitemap, Route

from .models import Article, Product


class ProductSitemap(QuerySetSitemap):
    """The large section declares its columns, so no Product is ever instantiated."""

    location = Route("product", pk=F("pk"), slug=F("slug"))
    lastmod = F("updated_at")
    images = Media("photos", loc=F("file"), title=F("alt"))

    def items(self) -> QuerySet[Product]:
        return Product.objects.filter(published=True)


class ArticleSitemap(Sitemap):
    """An ordinary Django class. Only images() is ours."""

    def items(self) -> QuerySet[Article]:
        return Article.objects.filter(published_on__lte=timezone.localdate())

    def lastmod(self, article: Article) -> object:
        return article.published_on

    def images(self, article: Article) -> list[dict[str, str]]:
        return [{"loc": article.cover.url, "title": article.title}] if article.cover else []


class LatestSitemap(NewsSitemap):
    """For Google News: the articles of the last two days."""

    publication_name = "The Workshop Journal"
    date_field = "published_on"

    def items(self) -> QuerySet[Article]:
        return Article.objects.all()


class PageSitemap(Sitemap):
    def items(self) -> list[str]:
        return ["home", "about"]

    def location(self, name: str) -> str:
        return reverse(name)


sitemaps = {
    "pages": PageSitemap,
    "articles": ArticleSitemap,
    "news": LatestSitemap,
    "products": ProductSitemap,
}
