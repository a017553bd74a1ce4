from django.conf import settings
from django.conf.urls.static import static
from django.contrib import admin
from django.urls import include, path
from django.views.generic import TemplateView

from suave_sitemap_django.views import health, robots_txt

from .shop import views

urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("robots.txt", robots_txt),
    path("sitemap-health/", health),
    path("", views.HomeView.as_view(), name="home"),
    path("about/", TemplateView.as_view(template_name="shop/about.html"), name="about"),
    path("products/<int:pk>/<str:slug>/", views.ProductView.as_view(), name="product"),
    path("articles/<str:slug>/", views.ArticleView.as_view(), name="article"),
    path("admin/", admin.site.urls),
    *static(settings.MEDIA_URL, document_root=settings.MEDIA_ROOT),
]
