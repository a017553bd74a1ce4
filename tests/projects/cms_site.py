"""django-cms with two languages and two sites."""

import io

from .comparison import HOSTS, _both, print_both, set_up

LANGUAGES = [{"code": "en", "name": "English"}, {"code": "de", "name": "German"}]
set_up(
    ["django.contrib.sites", "cms", "menus", "treebeard", "sekizai"],
    sites="from_django",
    CMS_CONFIRM_VERSION4=True,
    CMS_LANGUAGES={1: LANGUAGES, 2: LANGUAGES},
    CMS_TEMPLATES=[("admin/base.html", "Any")],
)

from cms.api import create_page, create_page_content
from cms.sitemaps import CMSSitemap
from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps.views import sitemap
from django.contrib.sites.models import Site
from django.core.management import call_command
from django.test import Client, override_settings
from django.urls import include, path

from tests.support.templates import LOC, install, looping

sitemaps = {"pages": CMSSitemap}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs.xml", sitemap, {"sitemaps": sitemaps}),
    *i18n_patterns(path("", include("cms.urls"))),
]

Site.objects.update(domain=HOSTS[0])
first, second = Site.objects.get(), Site.objects.create(pk=2, domain=HOSTS[1])
cups = create_page("Cups", "admin/base.html", "en", site=first)
create_page_content("de", "Tassen", cups)
create_page("Blue", "admin/base.html", "en", site=first, parent=cups)
create_page("Members", "admin/base.html", "en", site=first, login_required=True)
create_page("Elsewhere", "admin/base.html", "en", site=second)
explained = io.StringIO()
call_command("build_sitemaps", "--explain", stdout=explained)
assert ": columns, inferred from location(), lastmod()" in explained.getvalue()
print_both()


class Ranked(CMSSitemap):
    """With a template it is read through get_urls(), in batches that items() must not show."""

    template_name = "ranked.xml"

    def priority(self, page):
        return round(1 / len(self.items()), 1)


sitemaps["pages"] = Ranked
install(settings, {"ranked.xml": looping(LOC + "<priority>{{ url.priority }}</priority>")})
with override_settings(TEMPLATES=settings.TEMPLATES):  # which makes Django load them anew
    call_command("build_sitemaps", verbosity=0)
    ranked = _both(Client(headers={"host": HOSTS[0]}))["ours"]
assert [priority for _, _, priority, _ in ranked.values()] == [0.3] * 3, ranked
