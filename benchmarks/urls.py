from django.conf.urls.i18n import i18n_patterns
from django.http import HttpResponse
from django.urls import include, path, re_path, register_converter


class PaddedConverter:
    regex = "[0-9]{8}"

    def to_python(self, value):
        return int(value)

    def to_url(self, value):
        return f"{value:08d}"


register_converter(PaddedConverter, "padded")


def page(request, **arguments):
    return HttpResponse()


urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("products/<int:pk>/<slug:slug>/", page, name="product"),
    path("pages/<slug:slug>/", page, name="page"),
    path("posts/<int:pk>/<slug:slug>/", page, name="post"),
    path("any/<int:pk>/<str:slug>/", page, name="unicode-post"),
    path("filed/<slug:category>/<int:pk>/<slug:slug>/", page, name="filed-post"),
    path("blog/<int:year>/<int:month>/<int:pk>/<slug:slug>/", page, name="dated-post"),
    path("numbered/<padded:pk>/<slug:slug>/", page, name="converted-post"),
    re_path(r"^old/(?P<pk>\d+)/(?P<slug>[-\w]+)/$", page, name="regex-post"),
    *i18n_patterns(path("products/<int:pk>/<slug:slug>/", page, name="translated-product")),
]
