"""Oscar with easy-thumbnails, and a section for each language, as its sandbox has them."""

import oscar
from oscar import defaults

from .comparison import HOSTS, print_both, set_up

ALREADY_THERE = [f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes")]
set_up(
    [*(app for app in oscar.INSTALLED_APPS if app not in ALREADY_THERE), "easy_thumbnails"],
    sites="from_django",
    HAYSTACK_CONNECTIONS={"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}},
    MEDIA_URL="/media/",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.middleware.locale.LocaleMiddleware",
        "oscar.apps.basket.middleware.BasketMiddleware",
        "django.contrib.flatpages.middleware.FlatpageFallbackMiddleware",
    ],
    **{name: value for name, value in vars(defaults).items() if name.startswith("OSCAR_")}
    | {"OSCAR_THUMBNAILER": "oscar.core.thumbnails.EasyThumbnails"},
)

from django.apps import apps
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps import Sitemap
from django.contrib.sitemaps.views import sitemap
from django.contrib.sites.models import Site
from django.core.management import call_command
from django.urls import include, path
from django.utils import translation
from oscar.apps.catalogue.categories import create_from_breadcrumbs
from oscar.apps.catalogue.models import Category, Product, ProductClass

from suave_sitemap_django.models import AttachedImage
from tests.support.needs import ROOT


class InOneLanguage(Sitemap):
    def __init__(self, language, rows):
        self.language, self.rows = language, rows

    def items(self):
        return self.rows()

    def location(self, row):
        with translation.override(self.language):
            return row.get_absolute_url()


sitemaps = {
    f"{name}-{language}": InOneLanguage(language, rows)
    for name, rows in [
        ("products", Product.objects.browsable),
        ("categories", Category.objects.all),
    ]
    for language in ("en", "de")
}
example = {"ProductSitemap": type("Own", (Sitemap,), {"items": Product.objects.browsable})}
exec((ROOT / "docs/faster.md").read_text().split("```python")[1].partition("```")[0], example)
sitemaps["products-en"] = example["sitemaps"]["products"]
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs.xml", sitemap, {"sitemaps": sitemaps}),
    *i18n_patterns(path("", include(apps.get_app_config("oscar").urls[0]))),
]

Site.objects.update(domain=HOSTS[0])
Site.objects.create(pk=2, domain=HOSTS[1])
create_from_breadcrumbs("Kitchen > Cups")
kind = ProductClass.objects.create(name="Cup")
blue = Product.objects.create(title="Blue cup", product_class=kind, structure=Product.PARENT)
Product.objects.create(title="Large", parent=blue, structure=Product.CHILD)
red = Product.objects.create(title="Red cup", product_class=kind)
Product.objects.create(title="Hidden", product_class=kind, is_public=False)
AttachedImage.objects.attach(blue, loc="/blue.jpg")
call_command("build_sitemaps", "--strict", verbosity=0)
red.slug = "crimson-cup"
red.save()
print_both()
