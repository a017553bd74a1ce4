"""django-cms with django-filer, which brings easy-thumbnails and polymorphic models."""

from .comparison import HOSTS, print_both, set_up

LANGUAGES = [{"code": "en", "name": "English"}]
set_up(
    ["django.contrib.sites", "cms", "menus", "treebeard", "sekizai", "filer", "easy_thumbnails"],
    sites="from_django",
    CMS_CONFIRM_VERSION4=True,
    CMS_LANGUAGES={1: LANGUAGES, 2: LANGUAGES},
    CMS_TEMPLATES=[("admin/base.html", "Any")],
    MEDIA_URL="/media/",
)

from io import BytesIO

from cms.api import create_page
from cms.sitemaps import CMSSitemap
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps import Sitemap
from django.contrib.sitemaps.views import sitemap
from django.contrib.sites.models import Site
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.urls import include, path
from filer.models import File, Image
from PIL import Image as Picture


class Downloads(Sitemap):
    def items(self):
        return File.objects.filter(is_public=True).order_by("pk")

    def location(self, file):
        return f"/{type(file).__name__.lower()}s/{file.original_filename}/"

    def lastmod(self, file):
        return file.modified_at

    def images(self, file):
        return [file.url] if isinstance(file, Image) else []


sitemaps = {"pages": CMSSitemap, "downloads": Downloads}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs.xml", sitemap, {"sitemaps": sitemaps}),
    *i18n_patterns(path("", include("cms.urls"))),
]


def upload(model, name, data):
    model.objects.create(original_filename=name, file=ContentFile(data, name))


Site.objects.update(domain=HOSTS[0])
first, second = Site.objects.get(), Site.objects.create(pk=2, domain=HOSTS[1])
cups = create_page("Cups", "admin/base.html", "en", site=first)
create_page("Elsewhere", "admin/base.html", "en", site=second)
upload(File, "manual.txt", b"Fill it.")
call_command("build_sitemaps", "--strict", verbosity=0)
create_page("Blue", "admin/base.html", "en", site=first, parent=cups)
picture = BytesIO()
Picture.new("RGB", (2, 2)).save(picture, "PNG")
upload(Image, "cup.png", picture.getvalue())
print_both()
