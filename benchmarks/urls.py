from django.http import HttpResponse
from django.urls import include, path

urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("products/<int:pk>/<slug:slug>/", lambda request, **_: HttpResponse(), name="product"),
]
