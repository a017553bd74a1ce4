"""Wagtail with two languages and two sites. It has receivers of its own, and not our app."""

from importlib import import_module

from .comparison import HOSTS, _both, print_both, set_up

set_up(
    ["wagtail", "wagtail.admin", "wagtail.search", "wagtail.users", "wagtail.documents", "taggit"],
    sites="from_wagtail",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    WAGTAIL_I18N_ENABLED=True,
    WAGTAIL_CONTENT_LANGUAGES=[("en", "English"), ("de", "German")],
)

from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client, override_settings
from django.urls import include, path
from taggit.models import Tag
from wagtail.actions.unpublish_page import UnpublishPageAction
from wagtail.contrib.sitemaps import Sitemap, views
from wagtail.documents.models import Document
from wagtail.models import Locale, Page, PageViewRestriction, Site

from suave_sitemap_django.models import AttachedImage, Mark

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


def publish(page, **fields):
    page = Page.objects.get(pk=page.pk)
    vars(page).update(fields)
    page.save_revision().publish()


def edit_a_branch():
    """After each edit, the marks alone must give what Wagtail's view gives."""
    import_module("tests.projects.wagtail_app.own_receivers")
    branch = add(home, "branch")
    child = add(branch, "child")
    add(child, "grandchild")
    for page in (branch, child):
        page.copy_for_translation(german).save_revision().publish()
    call_command("build_sitemaps", verbosity=0)

    def fresh(page):
        return Page.objects.get(pk=page.pk)

    edits = {
        "rename": lambda: publish(branch, slug="renamed"),
        "move": lambda: fresh(branch).move(fresh(cups), "last-child"),
        "restrict": lambda: branch.view_restrictions.create(restriction_type="login"),
        "open": lambda: branch.view_restrictions.all().delete(),
        "unpublish": lambda: fresh(branch).unpublish(),
        "publish": lambda: publish(branch),
        "unpublish with descendants": lambda: UnpublishPageAction(
            fresh(branch), user=User.objects.create_superuser("editor"), include_descendants=True
        ).execute(),
        "publish a descendant": lambda: publish(child),
        "restrict again": lambda: child.view_restrictions.create(restriction_type="login"),
        "delete a translation": lambda: branch.get_translation(german).delete(),
        "delete": lambda: fresh(branch).delete(),
    }
    client = Client(headers={"host": HOSTS[0]})
    before = _both(client)
    for name, edit in edits.items():
        edit()
        call_command("build_sitemaps", "--pending", verbosity=0)
        after = _both(client)
        assert after["ours"] == after["theirs"], name
        assert after["ours"] != before["ours"] or name == "delete", name
        before = after


def tag_a_document():
    """django-taggit's field is many-to-many, but not Django's."""
    document = Document.objects.create(title="Manual")
    for change in (lambda: document.tags.add("oak"), Tag.objects.all().delete):
        Mark.objects.all().delete()
        change()
        assert list(Mark.objects.values_list("model", "key")) == [("wagtaildocs.Document", "1")]


watching = {"WATCH": ["wagtailcore.Page", "wagtaildocs.Document"], "ROWS_PER_SHARD": 1}
with override_settings(SUAVE_SITEMAP=settings.SUAVE_SITEMAP | watching):
    edit_a_branch()
    tag_a_document()
print_both()
