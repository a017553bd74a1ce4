from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.contrib.sitemaps.views import sitemap
from django.http import HttpResponse
from django.urls import include, path, re_path, register_converter
from django.utils import translation
from django.utils.functional import lazy

from suave_sitemap_django.views import robots_txt

from . import sitemaps


class ShoutConverter:
    regex = "[^/]+"
    ending = "!"

    def to_python(self, value):
        return value

    def to_url(self, value):
        return f"{value}{self.ending}"


register_converter(ShoutConverter, "shout")


def page(request, **kwargs):
    return HttpResponse("the site's own")


def cups(ending=""):
    return lazy(
        lambda: ("tassen/" if translation.get_language() == "de" else "cups/") + ending, str
    )()


localized = [
    path(cups(), page, name="cups"),
    path(cups("<int:pk>/<slug:slug>/"), page, name="cup"),
    path("docs/en/start/", page, name="docs"),
]
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("security.txt", page),
    path("sitemap-news.xml", page),
    path("sitemap-archive-2024.xml", page),
    path("django.xml", sitemap, {"sitemaps": sitemaps.current}),
    path("admin/", admin.site.urls),
    path("products/<int:pk>/<slug:slug>/", page, name="product"),
    *(
        path(f"{kind} é&/<{kind}:value>.html", page, name=kind)
        for kind in ("int", "str", "slug", "uuid", "path", "shout")
    ),
    re_path(r"^regex/(?P<value>[a-z]+)/$", page, name="regex"),
    path("number/<int:value>/", page, name="either"),
    path("word/<slug:value>/", page, name="either"),
    path("<int:pk>/in/", include(([path("<str:value>/", page, name="item")], "inner"))),
    *i18n_patterns(*localized, prefix_default_language=False),
    path("robots.txt", robots_txt),
    path("<path:value>/end", page, name="leading"),
]
