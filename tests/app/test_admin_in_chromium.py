import os
import shutil
from pathlib import Path

import pytest
from django.db import connections
from django.middleware.common import CommonMiddleware

from example_project.shop.models import Product
from example_project.shop.sitemaps import ProductSitemap
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage, AttachedVideo
from tests.support.admin import STATUS
from tests.support.needs import need, need_module
from tests.support.shop import NOON, VIDEO, section, use
from tests.testapp.sitemaps import About

driver = need_module("playwright.sync_api")
expect = driver.expect

PICTURE = "/static/admin/img/icon-yes.svg"


@pytest.fixture
def product():
    return Product.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)


def add_a_strict_policy(middleware, request, response):
    response["Content-Security-Policy"] = "default-src 'self'"
    return response


def fail_with_markup(self):
    raise ValueError("<script>alert(1)</script>")


@pytest.fixture
def _built_with_problems(product):
    use(
        products=section(Product.objects.all(), priority=7),
        about=About,
        broken=section(None, items=fail_with_markup),
    )
    build_sitemaps()


@pytest.fixture
def page(live_server, admin_user, monkeypatch):
    """A logged-in browser. Each page has a strict CSP, which must block no style or script."""
    # The live server has loaded its middleware already.
    monkeypatch.setattr(CommonMiddleware, "process_response", add_a_strict_policy)
    chromium = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH")
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Playwright runs an event loop
    with driver.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=live_server.url, viewport={"width": 1280, "height": 900})
        page.route(lambda url: not url.startswith(live_server.url), lambda route: route.abort())
        blocked = []
        page.expose_function("noteBlocked", blocked.append)
        page.add_init_script(
            "addEventListener('securitypolicyviolation', e => noteBlocked(e.effectiveDirective))"
        )
        page.goto("/admin/")
        page.fill("[name=username]", admin_user.username)
        page.fill("[name=password]", "password")
        page.click("[type=submit]")
        yield page
        browser.close()
        connections.close_all()  # Django keeps another one for as long as the event loop runs
    assert set(blocked) <= {"img-src"}  # a preview from another host


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOT_DIR"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def field(page, kind, name, number=0):
    return page.locator(f"[name^=suave_sitemap_django-attached{kind}][name$='-{number}-{name}']")


def test_an_editor_attaches_an_image_and_a_video(product, page):
    page.goto("/admin/shop/product/1/change/")
    page.click("text=Add another Sitemap image")
    page.click("text=Add another Sitemap video")

    field(page, "image", "loc").fill("stool.jpg")
    typed = {
        "thumbnail": PICTURE,
        "rating": "9",
        "tags": "oak\nstool, small",
        "restriction_1": "be, nl",
    }
    for name, value in (VIDEO | typed | {"publication_date": "2025-03-09"}).items():
        field(page, "video", name).fill(value)
    field(page, "video", "duration").press_sequentially("2:30")
    page.click("[name=_continue]")
    expect(page.locator(".field-loc .errorlist")).to_contain_text("not an absolute")
    expect(page.locator(".field-rating .errorlist").first).to_contain_text("0.0 to 5.0")
    screenshot(page, "errors")

    field(page, "image", "loc").fill(PICTURE)
    field(page, "video", "rating").fill("4.5")
    page.click("[name=_continue]")
    expect(page.locator(".messagelist .success")).to_be_visible()
    for preview in page.locator(".field-preview img").all():
        preview.scroll_into_view_if_needed()
        expect(preview).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator(".field-preview img")).to_have_count(2)
    screenshot(page, "inlines")

    page.click("[name=_continue]")  # what the form shows can be saved again
    expect(page.locator(".messagelist .success")).to_be_visible()
    video = AttachedVideo.objects.for_object(product).get()
    assert (video.tags, video.platform) == (["oak", "stool, small"], None)
    assert video.duration == 150
    assert video.publication_date.isoformat() == "2025-03-09"
    assert video.restriction == {"relationship": "allow", "values": ["BE", "NL"]}
    assert AttachedImage.objects.for_object(product).get().loc == PICTURE


def test_an_editor_on_a_phone_can_act_on_every_message(product, page):
    for loc in ("/media/a.jpg", f"/{'long' * 30}.jpg", PICTURE):
        AttachedImage.objects.attach(product, loc=loc, caption="A stool")
    AttachedVideo.objects.attach(product, **VIDEO)
    use(products=ProductSitemap)
    build_sitemaps()
    AttachedImage.objects.filter(loc="/media/a.jpg").update(license="terms")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/admin/shop/product/1/change/")
    expect(page.locator("#sitemap-listing .entry")).to_have_css("display", "grid")
    expect(page.locator("li.warning")).to_contain_text("Mend the licence URL of /media/a.jpg")
    field(page, "image", "DELETE").check()
    field(page, "image", "caption", 2).fill("Kept")
    field(page, "video", "restriction_1").fill("UK")
    page.click("text=Add another Sitemap image")
    field(page, "image", "loc", 3).fill('/media/b.jpg">')
    AttachedImage.objects.filter(loc__contains="long").delete()
    page.click("[name=_continue]")
    expect(page.locator(".errorlist")).to_contain_text(
        ["without the HTML", "Someone else deleted this", "Use GB."]
    )
    screenshot(page, "phone")
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    for _ in range(2):
        page.locator(".inline-related:has(.errorlist) .inline-deletelink").first.click()
    field(page, "video", "restriction_1").fill("GB")
    page.click("[name=_continue]")
    expect(page.locator(".messagelist .success")).to_be_visible()
    assert AttachedImage.objects.values_list("loc", "caption").get() == (PICTURE, "Kept")


@pytest.mark.usefixtures("_built_with_problems")
def test_the_status_page_leads_from_a_problem_to_its_object(page):
    page.click("#content-main >> text=Sitemap status")
    expect(page.locator(".verdict")).to_contain_text("Failing.")
    expect(page.locator("#troubles pre")).to_be_hidden()
    page.locator("#troubles summary").press("Enter")
    expect(page.locator("#troubles pre")).to_be_visible()
    expect(page.locator("#troubles")).to_contain_text("<script>alert(1)</script>")
    expect(page.locator(".totals")).to_have_css("display", "flex")
    screenshot(page, "status")
    page.click("#sections >> text=products")
    page.click("#problems >> text=Oak stool")
    expect(page.locator("[name=name]")).to_have_value("Oak stool")
    expect(page.locator("#sitemap-listing")).to_contain_text("products: Listed.")


def test_a_phone_with_a_keyboard_reaches_every_page_without_scrolling_sideways(page):
    slug = "a-long-name-" * 4
    Product.objects.bulk_create(Product(pk=n, slug=slug, updated_at=NOON) for n in range(1, 101))
    use(products=section(Product.objects.all(), priority=7, images=[PICTURE]))
    build_sitemaps()
    page.set_viewport_size({"width": 390, "height": 800})

    def follow(selector):
        with page.expect_navigation():
            page.locator(selector).first.press("Enter")
        size = page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]")
        assert (size[0], size[1] < 7000) == (390, True), page.url

    follow("#content-main a:text('Sitemap status')")
    page.get_by_label("Is this page listed?").fill(f"/products/7/{slug}/")
    follow("#sitemap-url")
    expect(page.locator(".verdict")).to_have_text("Listed.")
    follow(".entry a:text('Sitemap file 3 of products')")
    expect(page.locator("tr:target")).to_contain_text("/products/7/")
    follow(".breadcrumbs a:text('products')")
    follow("#problems .pager a")
    expect(page.locator("#problems .pager")).to_contain_text("26 to 50 of 100")


def test_a_manager_leaves_pages_out_builds_and_dismisses_an_alarm_by_keyboard(page):
    def press(selector):
        with page.expect_navigation():
            page.locator(selector).first.press("Enter")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, page.url

    Product.objects.bulk_create(Product(pk=n, slug="stool", updated_at=NOON) for n in range(1, 41))
    use(products=ProductSitemap)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(STATUS)
    press("[value='Build now']")
    expect(page.locator(".messagelist")).to_contain_text("Pages added to a section: 40")
    page.get_by_label("Is this page listed?").fill("/products/1/stool/")
    press("#sitemap-url")
    press("text=Leave this page out")
    expect(page.locator("#matches")).to_contain_text("This takes 1 listed page out")
    page.fill("#id_pattern", "/products/1*")
    press("#id_pattern")
    expect(page.locator("#matches")).to_contain_text("This takes 11 listed pages out")
    screenshot(page, "exclusion")
    press("#id_pattern")
    expect(page.locator("#result_list")).to_contain_text("/products/1*")

    Product.objects.filter(pk__gt=4).delete()
    page.goto(STATUS)
    press("[value='Build now']")
    expect(page.locator("svg .fall")).to_be_visible()
    expect(page.locator("svg .line")).to_have_css("fill", "none")
    screenshot(page, "fall")
    press("text=See which pages")
    expect(page.locator("#result_list tbody tr")).to_have_count(37)
    page.go_back()
    press("[value=Dismiss]")
    expect(page.locator("#falls")).to_have_count(0)
