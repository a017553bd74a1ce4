"""Wagtail's admin, in a project without Django's. SCREENSHOTS names a folder for pictures."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Group, Permission, User
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.db import connection, connections
from django.test import Client
from django.test.testcases import LiveServerThread
from home.models import Slide
from wagtail.models import GroupPagePermission, PageLogEntry

from suave_sitemap_django.models import AttachedImage, AttachedVideo, Exclusion, Section, Trouble
from suave_sitemap_django.status import overview
from tests.support.needs import need, need_module

from .content import HOST, add, build, configured, entries, fresh, home, picture

driver = need_module("playwright.sync_api")
expect = driver.expect

# Not Playwright's routing, which turns the cache off, and Wagtail's scripts are large.
ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
REPORTS = "/admin/sitemap/"
VIDEO = {
    "title": "Making the stool",
    "description": "From plank to seat.",
    "thumbnail": "https://cdn.example/stool.jpg",
    "player_loc": "https://www.youtube.com/watch?v=abc123",
}


def user_who(name, *permissions, on=None, may=("change_page",)):
    """Make a user with access to the admin, these permissions of ours, and those on a page."""
    Group.objects.filter(name=name).delete()
    group = Group.objects.create(name=name)
    group.permissions.set(Permission.objects.filter(codename__in=["access_admin", *permissions]))
    for codename in may if on else ():
        permission = Permission.objects.get(codename=codename, content_type__model="page")
        GroupPagePermission.objects.create(group=group, page=on, permission=permission)
    user = User.objects.create_user(name)
    user.groups.add(group)
    return user


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def is_refused(response):
    """Wagtail sends whoever lacks a permission to its dashboard."""
    return response.status_code == 302 and response.url == "/admin/"


@pytest.fixture
def stool():
    slides = [Slide(image=picture("workshop", "darkseagreen"))]
    page = add("oak-stool", cover=picture("stool"), slides=slides)
    build()
    return page


@pytest.fixture(scope="module")
def chromium():
    assert not apps.is_installed("django.contrib.admin")
    path = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH")
    server = LiveServerThread("127.0.0.1", StaticFilesHandler)
    server.daemon = True
    server.start()
    server.is_ready.wait()
    with pytest.MonkeyPatch.context() as patch, driver.sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Playwright runs an event loop
        browser = playwright.chromium.launch(executable_path=path, args=ONLY_LOOPBACK)
        yield browser, f"http://127.0.0.1:{server.port}"
        browser.close()
        connections.close_all()
    server.terminate()


@pytest.fixture
def browse(chromium):
    """Opens a tab for a user."""
    browser, origin = chromium
    context = browser.new_context(base_url=origin, viewport={"width": 1200, "height": 800})
    context.set_default_timeout(15_000)

    def open_as(user):
        session = client_of(user).cookies["sessionid"].value
        context.add_cookies([{"name": "sessionid", "value": session, "url": origin}])
        return context.new_page()

    yield open_as
    context.close()


def send_media(route):
    name = urlsplit(route.request.url).path.removeprefix("/media/")
    route.fulfill(path=Path(settings.MEDIA_ROOT, name))


def photograph(tab, name):
    if folder := os.environ.get("SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{name}.png"), animations="disabled")


def press(tab, name):
    tab.locator(".sitemap").locator("a, button, input").and_(
        tab.get_by_role("link", name=name).or_(tab.get_by_role("button", name=name))
    ).click()


def test_a_publisher_sees_the_listing_leaves_the_page_out_and_attaches_a_video(stool, browse):
    tab = browse(user_who("ann", on=stool, may=["change_page", "publish_page"]))
    shown = tab.locator(".sitemap")
    tab.goto(f"/admin/pages/{stool.pk}/edit/")
    tab.locator("header").get_by_role("button", name="Actions", exact=True).click()
    photograph(tab, "editor")
    tab.get_by_role("link", name="Sitemap").click()
    expect(shown).to_contain_text("Listed.")
    expect(shown.locator(".picture")).to_have_text([re.compile("workshop"), re.compile("stool")])

    press(tab, "Leave this page out")
    expect(shown).to_contain_text(f"https://{HOST}/oak-stool/")
    tab.get_by_label("Reason").fill("Sold <b>out</b>")
    photograph(tab, "leave-out")
    press(tab, "Save")
    expect(shown).to_contain_text("Excluded by ann")
    build(pending=True)
    assert "/oak-stool/" not in entries()
    tab.reload()
    expect(shown).to_contain_text("Not listed, since it is left out on purpose.")
    expect(shown).to_contain_text("Sold <b>out</b>")
    photograph(tab, "left-out")
    press(tab, "Put this page back")

    press(tab, "Attach a video")
    for name, value in (VIDEO | {"duration": "soon"}).items():
        tab.fill(f"#id_{name}", value)
    press(tab, "Save")
    expect(shown.locator(".error-message")).to_contain_text("seconds")
    photograph(tab, "video")
    tab.fill("[name=duration]", "2:30")
    press(tab, "Save")
    expect(tab.locator("#attached")).to_contain_text("Making the stool")
    build(pending=True)
    (video,) = entries()["/oak-stool/"].videos
    assert (video.player_loc, video.duration) == ("https://www.youtube.com/embed/abc123", 150)

    press(tab, "Remove")
    expect(tab.locator("#attached")).not_to_contain_text("Making the stool")
    build(pending=True)
    assert entries()["/oak-stool/"].videos == []
    tab.route(f"https://{HOST}/media/**", send_media)
    tab.reload()
    for preview in shown.locator(".picture img").all():
        expect(preview).to_have_js_property("naturalWidth", 160)
    photograph(tab, "wagtail")
    assert "Left out of the sitemap" in tab.request.get(f"/admin/pages/{stool.pk}/history/").text()


def test_an_editor_is_told_why_a_page_is_not_listed_and_gets_no_buttons(browse):
    private = add("private")
    private.view_restrictions.create(restriction_type="login")
    reasons = {add("draft", live=False): "is not published", add("below", private): "is private"}
    build()
    tab = browse(user_who("bob", on=home()))
    for page, reason in reasons.items():
        tab.goto(f"{REPORTS}pages/{page.pk}/")
        expect(tab.locator(".sitemap")).to_contain_text(reason)
        expect(tab.locator(".sitemap")).to_contain_text("Not listed")
        expect(tab.locator(".sitemap .button")).to_have_count(0)
    photograph(tab, "private")


def test_only_someone_who_may_publish_that_page_can_change_it_by_a_direct_post(stool):
    other = add("other")
    image = AttachedImage.objects.attach(stool, loc="/stool.jpg")
    exclusion = Exclusion.objects.create(content_object=stool)
    posts = {
        "put-back/": {},
        "leave-out/": {"reason": "No"},
        "videos/add/": VIDEO,
        "images/add/": {"loc": "/new.jpg"},
        f"images/{image.pk}/": {"loc": "/changed.jpg"},
        f"images/{image.pk}/delete/": {},
    }
    editor = client_of(user_who("bob", "add_exclusion", "add_attachedvideo", on=stool))
    stranger = client_of(user_who("cy", on=other, may=["publish_page"]))
    for path, data in posts.items():
        for client in (editor, stranger):
            assert is_refused(client.post(f"{REPORTS}pages/{stool.pk}/{path}", data)), path
    assert is_refused(stranger.get(f"{REPORTS}pages/{stool.pk}/"))
    for path in (f"images/{image.pk}/", f"images/{image.pk}/delete/"):
        assert (
            stranger.post(f"{REPORTS}pages/{other.pk}/{path}", {"loc": "/x.jpg"}).status_code == 404
        )
    assert list(Exclusion.objects.all()) == [exclusion]
    assert [each.loc for each in AttachedImage.objects.all()] == ["/stool.jpg"]
    assert not AttachedVideo.objects.exists()

    publisher = client_of(user_who("ann", on=stool, may=["publish_page"]))
    for path, data in posts.items():
        response = publisher.post(f"{REPORTS}pages/{stool.pk}/{path}", data)
        assert response.url == f"{REPORTS}pages/{stool.pk}/", path
    assert Exclusion.objects.get().reason == "No"
    assert [each.loc for each in AttachedImage.objects.all()] == ["/new.jpg"]
    assert PageLogEntry.objects.filter(page=stool, user__username="ann").count() == len(posts)
    again = publisher.post(f"{REPORTS}pages/{stool.pk}/videos/add/", VIDEO)
    assert (list(again.context_data["form"].errors), AttachedVideo.objects.count()) == (
        ["player_loc"],
        1,
    )


def test_the_reports(stool, browse):
    tab = browse(User.objects.create_superuser("root"))
    shown = tab.locator(".sitemap")

    def open_report(name):
        tab.get_by_role("button", name="Reports").click()
        tab.locator("nav").get_by_role("link", name=name, exact=True).first.click()

    add("new")
    tab.goto("/admin/")
    open_report("Sitemap")
    press(tab, "Build now")
    expect(tab.locator(".messages .success")).to_be_visible()
    expect(shown).to_contain_text("Healthy.")
    assert "/new/" in entries()
    photograph(tab, "status")

    shown.locator("#sitemap-url").fill("/oak-stool/")
    shown.locator("#sitemap-url").press("Enter")
    expect(shown.locator(".verdict.is-listed")).to_be_visible()
    press(tab, "Check this page")
    expect(shown).to_contain_text("200")
    photograph(tab, "lookup")
    press(tab, "Sitemap file")
    expect(shown).to_contain_text("/oak-stool/")
    photograph(tab, "shard")

    open_report("Sitemap exclusions")
    tab.get_by_role("link", name="Leave pages out").click()
    tab.fill("[name=pattern]", "/oak-*")
    press(tab, "Save")
    expect(shown).to_contain_text("This takes 1 listed page out of the sitemap.")
    assert not Exclusion.objects.exists()
    photograph(tab, "pattern")
    press(tab, "Save")
    expect(tab.locator("table.listing")).to_contain_text("root")
    photograph(tab, "exclusions")
    build(pending=True)
    assert "/oak-stool/" not in entries()

    tab.goto(REPORTS)
    shown.get_by_role("link", name="Recent changes").first.click()
    expect(tab.locator("#listing-results tbody tr").nth(1)).to_contain_text("/new/")
    photograph(tab, "changes")
    tab.locator("header input[name=q]").fill("oak-stool")
    expect(tab.locator("#listing-results")).not_to_contain_text("/new/")
    expect(tab.locator("#listing-results tbody tr").first).to_contain_text("/oak-stool/")

    open_report("Sitemap exclusions")
    tab.get_by_role("link", name="/oak-*").click()
    press(tab, "Delete")
    press(tab, "Yes, delete")
    expect(tab.locator("#listing-results")).not_to_contain_text("/oak-*")
    build(pending=True)
    assert "/oak-stool/" in entries()


def test_an_alarm_leads_to_its_pages_and_can_be_dismissed(stool):
    add("other")
    with configured(MAX_SHRINK=0.5):
        build()
        Exclusion.objects.create(pattern="/*")
        overview.build_now()
    alarm = Trouble.objects.filter(ended=None).exclude(site="").earliest("pk")
    client = client_of(User.objects.create_superuser("root"))
    gone = client.get(f"{REPORTS}changes/?alarm={alarm.pk}&kind__exact=removed").context_data
    assert {urlsplit(each.url).path for each in gone["object_list"]} == {
        "/",
        "/oak-stool/",
        "/other/",
    }
    assert client.post(f"{REPORTS}dismiss/", {"alarms": "x"}).status_code == 400
    assert client.post(f"{REPORTS}dismiss/", {"alarms": alarm.pk}).url == REPORTS
    assert Trouble.objects.get(pk=alarm.pk).ended


def test_build_now_runs_outside_atomic_requests(monkeypatch):
    in_a_transaction, build_now = [], overview.build_now
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(
        overview,
        "build_now",
        lambda: in_a_transaction.append(connection.in_atomic_block) or build_now(),
    )
    client_of(User.objects.create_superuser("root")).post(f"{REPORTS}build/")
    assert in_a_transaction == [False]


def test_each_report_takes_the_permissions_that_it_takes_in_djangos_admin(stool):
    section = Section.objects.get(site="default")
    shard = section.shards.first()
    key = Exclusion.objects.create(pattern="/old/").pk
    to_view = ["", "lookup/", "changes/", "changes/results/", f"sections/{section.pk}/"]
    to_view.append(f"sections/{section.pk}/{shard.number}/")
    needed = {
        **{path: ["view_section"] for path in to_view},
        "build/": ["view_section", "build_sitemaps"],
        "dismiss/": ["view_section", "dismiss_sharp_fall"],
        "exclusions/": ["view_exclusion"],
        "exclusions/results/": ["view_exclusion"],
        "exclusions/add/": ["add_exclusion"],
        f"exclusions/{key}/": ["change_exclusion"],
        f"exclusions/{key}/delete/": ["delete_exclusion"],
    }
    every = {name for names in needed.values() for name in names}
    for number, (path, names) in enumerate(needed.items()):
        response = client_of(user_who(f"may{number}", *names)).get(REPORTS + path)
        assert response.status_code == 200 or response.url == REPORTS, path
        for lacking in names:
            implying = {"change_exclusion"} if lacking == "view_exclusion" else set()
            client = client_of(user_who(f"not{number}{lacking}", *every - implying - {lacking}))
            assert is_refused(client.post(REPORTS + path)), path
    assert "Sitemap" not in client_of(user_who("nobody")).get("/admin/").text

    form = client_of(User.objects.create_superuser("root")).get("/admin/groups/new/")
    offered = form.context_data["form"].fields["permissions"].queryset
    ours = offered.filter(content_type__app_label="suave_sitemap_django")
    assert {each.codename for each in ours} == every
    assert all(f'value="{each.pk}"' in form.text for each in ours)


def test_an_excluded_page_is_named_only_to_someone_who_may_open_it(stool):
    Exclusion.objects.create(content_object=fresh(stool))
    for user, is_named in [
        (user_who("ann", "view_exclusion", on=stool), True),
        (user_who("bob", "view_exclusion"), False),
    ]:
        assert (stool.title in client_of(user).get(f"{REPORTS}exclusions/").text) == is_named
