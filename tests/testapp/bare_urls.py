"""A project that only exports, and so does not include our URLs."""

from django.urls import path

from suave_sitemap_django.views import robots_txt

from .urls import page

urlpatterns = [
    path("robots.txt", robots_txt),
    path("products/<int:pk>/<slug:slug>/", page, name="product"),
]
