"""Wagtail with two languages and two sites."""

from .comparison import HOSTS, print_both, set_up

set_up(
    ["wagtail", "wagtail.admin", "wagtail.search", "wagtail.users", "taggit"],
    sites="from_wagtail",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    WAGTAIL_I18N_ENABLED=True,
    WAGTAIL_CONTENT_LANGUAGES=[("en", "English"), ("de", "German")],
)

from django.conf.urls.i18n import i18n_patterns
from django.urls import include, path
from wagtail.contrib.sitemaps import Sitemap, views
from wagtail.models import Locale, Page, PageViewRestriction, Site

from suave_sitemap_django.models import AttachedImage

sitemaps = {"pages": Sitemap}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs.xml", views.sitemap),
    *i18n_patterns(path("", include("wagtail.urls"))),
]


def with_an_image(page, request, own=Page.get_sitemap_urls):
    image = request.build_absolute_uri("/anonymous.jpg" if request.user.is_anonymous else "/")
    return [url | {"images": [image] * ("tee" in page.slug)} for url in own(page, request)]


Page.get_sitemap_urls = with_an_image


def add(parent, slug, **fields):
    page = parent.add_child(instance=Page(title=slug, slug=slug, **fields))
    if page.live:
        page.save_revision().publish()
    return Page.objects.get(pk=page.pk)


Site.objects.update(hostname=HOSTS[0], port=443)
home = Site.objects.get().root_page
cups, _, private = (add(home, slug) for slug in ("cups", "grüner-tee", "private"))
add(home, "draft", live=False)
PageViewRestriction.objects.create(page=private, restriction_type="login")
german = Locale.objects.create(language_code="de")
for page in (home, cups):
    page.copy_for_translation(german).save_revision().publish()
Site.objects.create(hostname=HOSTS[1], port=443, root_page=add(home.get_parent(), "second"))
AttachedImage.objects.attach(cups, loc="/cups.jpg")
print_both()
