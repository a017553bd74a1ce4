"""The example shop's admin under django-unfold, in Chromium."""

import shutil
from importlib.util import find_spec

import pytest

from tests.support.needs import need, need_module

from .running import free_port, run, serving

need(find_spec("unfold"), "django-unfold, of the dependency group ci")
driver = need_module("playwright.sync_api")
expect = driver.expect

SETTINGS = """
from example_project.settings import *
INSTALLED_APPS = ["unfold", *INSTALLED_APPS]
"""


@pytest.fixture
def page(tmp_path):
    chromium = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH")
    (tmp_path / "unfolded.py").write_text(SETTINGS)
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    variables = {"SHOP_DATA": str(tmp_path), "SHOP_URL": origin}
    variables |= {"DJANGO_SETTINGS_MODULE": "unfolded", "PYTHONPATH": str(tmp_path)}
    for command in ("migrate", "fill_shop 20 --editor", "build_sitemaps"):
        run("manage.py", *command.split(), variables=variables)
    with serving(port, variables=variables), driver.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(base_url=origin)
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.goto("/admin/suave_sitemap_django/section/")
        page.fill("[name=username]", "demo")
        page.fill("[name=password]", "demo")
        page.press("[name=password]", "Enter")
        yield page


def test_a_manager_leaves_pages_out_finds_them_in_the_changes_and_puts_them_back(page):
    expect(page.locator(".verdict")).to_contain_text("Healthy.")
    for styled in (".verdict", "[value='Build now']"):
        expect(page.locator(styled)).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
    page.click("text=Pages left out")
    page.locator("a.addlink").first.click()
    expect(page.locator("#id_pattern")).to_have_css("border-top-width", "1px")
    page.fill("#id_pattern", "/products/1*")
    page.click("[name=_save]")
    expect(page.locator("#matches")).to_contain_text("This takes 11 listed pages out")
    page.click("[name=_save]")
    expect(page.locator("#result_list")).to_contain_text("/products/1*")

    page.goto("/admin/suave_sitemap_django/section/")
    page.click("[value='Build now']")
    page.click("text=Recent changes")
    expect(page.locator("#result_list .sitemap-address")).to_have_count(11)
    page.locator("#result_list .sitemap-address").first.click()
    expect(page.locator(".verdict")).to_contain_text("Left out on purpose.")
    page.click("text=Open the exclusion")
    page.click("a[href*='/delete/']")
    page.click("#content form [type=submit]")
    expect(page.locator("body")).to_contain_text("deleted successfully")

    page.goto("/admin/shop/product/2/change/")
    expect(page.locator("#sitemap-listing")).to_contain_text("products: Listed.")
    page.click("text=/Add another Sitemap image/i")
    expect(page.locator("[name$='-0-loc']")).to_have_css("border-top-width", "1px")
    for kind in ("image", "video"):
        assert page.goto(f"/admin/suave_sitemap_django/attached{kind}/").ok
