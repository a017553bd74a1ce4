from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.generic import DetailView, ListView

from .models import Article, Product


class HomeView(ListView):
    queryset = Product.objects.filter(published=True).order_by("-pk")[:20]


class ProductView(DetailView):
    queryset = Product.objects.filter(published=True)


class ArticleView(DetailView):
    model = Article


def robots(request: HttpRequest) -> HttpResponse:
    index = request.build_absolute_uri(reverse("suave_sitemap:index"))
    return HttpResponse(f"User-agent: *\nAllow: /\nSitemap: {index}\n", "text/plain")
