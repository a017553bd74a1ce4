from django.conf.urls.i18n import i18n_patterns
from django.http import HttpResponse
from django.urls import include, path


def page(request, **arguments):
    return HttpResponse()


urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("products/<int:pk>/<slug:slug>/", page, name="product"),
    path("pages/<slug:slug>/", page, name="page"),
    *i18n_patterns(path("products/<int:pk>/<slug:slug>/", page, name="translated-product")),
]
