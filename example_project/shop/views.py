from django.views.generic import DetailView, ListView

from .models import Article, Product


class HomeView(ListView):
    queryset = Product.objects.filter(published=True).order_by("-pk")[:20]


class ProductView(DetailView):
    queryset = Product.objects.filter(published=True)


class ArticleView(DetailView):
    model = Article
