"""With the manual's WATCH, `--pending` alone must give what a full build gives."""

import django
import pytest
import wagtail
from django.conf import settings
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client, override_settings
from wagtail.images.models import Rendition
from wagtail.models import Locale

from suave_sitemap_django.models import Mark

from .content import HOST, add, build, configured, draft, entries, fresh, home, images, picture, png


def after(edit):
    """Make an edit, and return the images of each page that `--pending` then lists."""
    before = entries()
    edit()
    call_command("build_sitemaps", "--pending", verbosity=0)
    pending = entries()
    build()
    assert pending == entries() != before
    return images()


@pytest.fixture
def branch():
    page = add("branch")
    add("leaf", add("twig", page), cover=picture("leaf"))
    build()
    return page


def translate(page):
    german, _ = Locale.objects.get_or_create(language_code="de")
    fresh(page).copy_for_translation(german).save_revision().publish()


def test_publishing_and_unpublishing(branch):
    assert after(lambda: add("new", cover=picture("one")))["/new/"] == ["one"]
    assert after(draft(branch, cover=picture("two")).publish)["/branch/"] == ["two"]
    assert "/branch/" not in after(fresh(branch).unpublish)


def test_renaming_and_moving(branch):
    assert "/renamed/twig/leaf/" in after(draft(branch, slug="renamed").publish)
    trunk = add("trunk")
    assert "/trunk/renamed/twig/leaf/" in after(lambda: fresh(branch).move(trunk, "last-child"))


def test_restricting_and_opening(branch):
    fresh(branch).create_alias(recursive=True, update_slug="alias")
    build()
    restricted = after(lambda: branch.view_restrictions.create(restriction_type="login"))
    assert "/branch/twig/leaf/" not in restricted
    assert not any(restricted.values())
    opened = after(branch.view_restrictions.all().delete)
    assert opened["/branch/twig/leaf/"] == opened["/alias/twig/leaf/"] == ["leaf"]


def test_deleting(branch):
    assert after(fresh(branch).delete) == {"/": []}


def test_translating(branch):
    translate(home())
    if wagtail.VERSION < (8,):  # which lists only the language of a site's root page
        site = home().sites_rooted_here.get()
        site.root_page = home().get_translations().get()
        site.save()
        try:
            build()
            assert "/de/branch/" in after(lambda: translate(branch))
        finally:
            site.root_page = site.root_page.get_translations().get()
            site.save()
        return

    def links():
        return {link.href.partition(HOST)[2] for link in entries()["/branch/"].alternates}

    build()
    assert "/de/branch/" in after(lambda: translate(branch))
    assert links() == {"/branch/", "/de/branch/"}
    german = branch.get_translations().get()
    after(draft(german, slug="ast").publish)
    assert links() == {"/branch/", "/de/ast/"}
    after(lambda: german.view_restrictions.create(restriction_type="login"))
    assert links() == set()
    after(german.view_restrictions.all().delete)
    after(fresh(german).delete)
    assert links() == set()


def test_replacing_an_images_file_in_the_admin_and_deleting_the_image():
    image = picture("old")
    add("oak", intro=f'<embed embedtype="image" id="{image.pk}" format="left" alt=""/>')
    build()
    client = Client()
    client.force_login(User.objects.create_superuser("editor"))
    form = {"title": "New", "file": SimpleUploadedFile("new.png", png("new").read())}
    assert after(lambda: client.post(f"/admin/images/{image.pk}/", form))["/oak/"] == ["new"]
    Rendition.objects.all().delete()
    build(pending=True)
    assert Rendition.objects.count() == 1
    assert after(image.delete)["/oak/"] == []


def test_without_watch_nothing_is_marked(branch):
    with configured(WATCH=[]):
        draft(branch, slug="renamed").publish()
        branch.view_restrictions.create(restriction_type="login")
        Rendition.objects.get().image.delete()
    assert not Mark.objects.exists()


def test_a_project_may_keep_receivers_of_its_own(branch):
    from . import own_receivers as own

    try:
        assert "/renamed/twig/leaf/" in after(draft(branch, slug="renamed").publish)
        assert after(fresh(branch).delete) == {"/": []}
    finally:
        for signal in (own.page_published, own.page_unpublished):
            signal.disconnect(own.mark_page)
        for signal in (own.page_slug_changed, own.post_page_move):
            signal.disconnect(own.mark_branch)
        for signal in (own.post_save, own.pre_delete):
            signal.disconnect(own.mark_restricted_branch, own.PageViewRestriction)


@pytest.mark.skipif(django.VERSION >= (6, 1), reason="wagtail-cache 3.0 cannot be imported there")
def test_wagtail_cache_does_not_store_our_responses():
    middleware = [
        "wagtailcache.cache.UpdateCacheMiddleware",
        *settings.MIDDLEWARE,
        "wagtailcache.cache.FetchFromCacheMiddleware",
    ]
    with override_settings(MIDDLEWARE=middleware, DEBUG=False):  # DEBUG forbids any caching
        client = Client(headers={"host": HOST})

        def second_answer(path):
            return [client.get(path) for _ in range(2)][1]

        build()
        cache.clear()
        assert second_answer("/")["X-Wagtail-Cache"] == "hit"
        for path in ("/sitemap.xml", "/sitemap-pages-99999.xml"):
            assert second_answer(path)["X-Wagtail-Cache"] == "skip"
        assert "public" in second_answer("/sitemap.xml")["Cache-Control"]
        assert "/new/" in after(lambda: add("new"))
