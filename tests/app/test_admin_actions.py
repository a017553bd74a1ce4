"""What can be done from the admin, and the history that it shows."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.utils import formats, timezone

from example_project.shop.models import Product as Ware
from suave_sitemap_django.admin import exclusions
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import changes
from suave_sitemap_django.building.history import WatcherRecord
from suave_sitemap_django.building.lease import BuildLease
from suave_sitemap_django.models import Build, Exclusion, Mark, SiteIndex
from tests.support.admin import STATUS, Page, section_url, staff
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    let_time_pass,
    locs,
    product_urls,
    section,
    sharp_falls,
    use,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products

BUILD, DISMISS, CHANGES = (f"{STATUS}{name}/" for name in ("build", "dismiss", "changes"))
EXCLUSIONS = "/admin/suave_sitemap_django/exclusion/"
ADD = f"{EXCLUSIONS}add/"


@pytest.fixture
def _fall(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 41))
    build_sitemaps()
    Product.objects.filter(pk__gt=5).delete()
    build_sitemaps()


def build_now():
    return Page.after_post(staff("view_section", "build_sitemaps"), BUILD).text(".messagelist")


@pytest.mark.usefixtures("_fall")
def test_a_user_who_may_only_view_sees_no_action_and_can_perform_none(admin_client):
    client = staff("view_section", "view_exclusion")
    assert Page(client).texts("#content-main form[method=post]") == []
    assert Page(client, f"{STATUS}lookup/", url="/products/1/stool/").texts(".button") == []
    data = {"first": 0, "last": 10**9, "pattern": "/*", "counted": "/*"}
    assert {client.post(url, data).status_code for url in (BUILD, DISMISS, ADD)} == {403}
    assert staff("view_section", "build_sitemaps").post(DISMISS, data).status_code == 403
    assert staff("view_section", "dismiss_sharp_fall").post(BUILD).status_code == 403
    assert {admin_client.get(url).status_code for url in (BUILD, DISMISS)} == {405}
    assert not LogEntry.objects.exists()


def test_a_quick_build_runs_in_the_request_and_outside_its_transaction(monkeypatch):
    def note(**_):
        was_atomic.append(connection.in_atomic_block)

    was_atomic = []
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(Products, "priority", lambda self, row: note(), raising=False)
    add_products(1, 2)
    assert build_now() == "Built. Pages added: 2, changed: 0, removed: 0."
    assert (locs(), set(was_atomic)) == (product_urls(1, 2), {False})
    assert LogEntry.objects.get().object_repr == "Build now"


def test_a_build_that_fails_or_must_wait_says_so(configure):
    with BuildLease().taken(full=True):
        assert build_now().startswith("A build is running already.")
    use(products=section(None, items=lambda self: 1 / 0))
    assert build_now().endswith("Something below needs attention.")
    configure(SITEMAPS="gone.sitemaps")
    assert build_now().startswith("The build failed.")


@pytest.mark.parametrize("timed", [Build, SiteIndex])
def test_a_slow_build_is_left_to_the_next_build_or_the_watcher(timed):
    use(products=Products, about=About)
    build_sitemaps()
    timed.objects.update(seconds=10)
    add_products(1)
    use(products=Products, about=section(["/new/"]))
    assert "no watcher is running" in build_now()
    WatcherRecord().show_life(120)
    assert "the watcher will do it now" in build_now()
    assert locs() == [f"{HOST}/about/"]
    build_sitemaps(pending=True)
    assert (locs(), Mark.objects.count()) == ([*product_urls(1), f"{HOST}/new/"], 0)


@pytest.mark.usefixtures("_fall")
def test_an_alarm_is_dismissed_but_not_one_that_came_later():
    client = staff("view_section", "dismiss_sharp_fall")
    page = Page(client)
    assert page.text("#falls li").startswith("products : from 40 to 5 pages")
    first, last = page.values("#falls [name=first], #falls [name=last]")
    later = sharp_falls().create(**sharp_falls().values().get() | {"id": int(last) + 1})
    page = Page.after_post(client, DISMISS, first=first, last=last)
    assert page.text(".messagelist").startswith("Dismissed the alarm for products.")
    assert sharp_falls().get(ended=None) == later
    assert "ended already" in Page.after_post(client, DISMISS, first=first, last=last).text("body")
    assert LogEntry.objects.get().object_repr == "Dismiss a sharp fall"
    assert client.post(DISMISS, {"first": "x"}).status_code == 400


@pytest.mark.usefixtures("_fall")
def test_a_retired_sections_alarm_is_not_shown(admin_client):
    use(about=About)
    build_sitemaps()
    assert "products" not in Page(admin_client).text("#falls")


def test_the_chart_carries_counts_forward_and_marks_a_fall(admin_client, configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 41))
    build_sitemaps()
    let_time_pass(70 * 86_400)
    Product.objects.filter(pk__gt=10).delete()
    build_sitemaps()
    let_time_pass(30 * 86_400)
    page = Page(admin_client)
    assert page.values("svg .line", "d") == ["M0 0H0V0H240V68H360V68h4"]
    assert page.values("svg .fall", "d")[0].startswith("M240 ")
    today, fell, start = (
        formats.date_format(timezone.localdate() - timedelta(days)) for days in (0, 30, 90)
    )
    assert page.texts("figure tbody tr") == [
        f"{today} 10",
        f"{fell} Sharp fall from 40 to 10 pages 10",
        f"{start} 40",
    ]
    assert page.texts("#falls") == []


def test_a_section_shows_its_own_index_ready_to_submit(admin_client):
    add_products(1)
    build_sitemaps()
    assert f"{HOST}/sitemap-products.xml" in Page(admin_client, section_url("products")).texts("a")


def test_changes_are_listed_by_site_section_kind_and_url(admin_client, configure):
    def listed(**query):
        return sorted(Page(admin_client, CHANGES, **query).texts("#changes tbody th"))

    configure(SITES={"b": {"BASE_URL": "https://b.test"}})
    add_products(1)
    use(products=Products, pages=section(["/old/"]))
    build_sitemaps()
    add_products(2)
    use(products=Products, pages=section(["/grün/"]))
    build_sitemaps()
    assert len(listed()) == 6
    assert listed(site="b.test", kind="removed") == ["https://b.test/old/"]
    assert listed(site="default", section="products") == product_urls(2)
    assert listed(url="grün") == ["https://b.test/grün/", f"{HOST}/grün/"]
    assert listed(url="\0<b>", kind="x") == []


def test_the_admin_says_when_a_build_could_not_record_every_change(admin_client, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 2)
    add_products(1)
    build_sitemaps()
    add_products(*range(2, 7))
    build_sitemaps()
    assert "so 3 are missing here" in Page(admin_client, CHANGES).text(".verdict")
    assert "3 not recorded" in Page(admin_client).text("#builds")


def test_a_pattern_is_saved_only_after_its_pages_were_counted():
    client = staff("add_exclusion", "view_exclusion")
    add_products(1, 2, 10, 11)
    use(products=Products, again=Products)
    build_sitemaps()
    data = {"pattern": " /products/1* ", "reason": "<b>Old</b>"}
    for counted in ("", "/products/2*"):
        page = Page.after_post(client, ADD, **data, counted=counted)
        assert page.text("#matches").startswith("This takes 3 listed pages out")
        assert (page.texts(".errornote, .errorlist"), Exclusion.objects.count()) == ([], 0)
    page = Page.after_post(client, ADD, **data, counted=page.values("[name=counted]")[0])
    assert page.text("#result_list tbody").startswith("/products/1* <b>Old</b> editor 0")
    assert "until the next build" in page.text(".messagelist")
    assert LogEntry.objects.get().is_addition()
    build_sitemaps(pending=True)
    assert set(locs()) == set(product_urls(2))


def test_a_changed_pattern_is_counted_again_and_a_changed_reason_is_not(admin_client):
    url = f"{EXCLUSIONS}{Exclusion.objects.create(pattern='/a/', author='ann').pk}/change/"
    Page.after_post(admin_client, url, pattern="/a/", reason="Old")
    assert Page.after_post(admin_client, url, pattern="/b/").texts("#matches")
    assert Exclusion.objects.values_list("pattern", "reason", "author").get() == (
        "/a/",
        "Old",
        "ann",
    )


@pytest.mark.parametrize("pattern", ["", "search/*", "/a\0"])
def test_a_bad_pattern_gets_a_message(admin_client, pattern):
    page = Page.after_post(admin_client, ADD, pattern=pattern, counted=pattern)
    assert (bool(page.texts(".errorlist")), Exclusion.objects.count()) == (True, 0)


def test_a_count_that_ran_out_of_time_says_so(admin_client, monkeypatch):
    monkeypatch.setattr(exclusions, "COUNTING_SECONDS", 0)
    add_products(*range(1, 8))
    build_sitemaps()
    assert "There may be more" in Page(admin_client, ADD, pattern="/*").text("#matches")


def test_an_object_is_left_out_from_its_panel_by_someone_who_may_see_it():
    Ware.objects.create(pk=1, name="<b>Oak</b>", slug="stool", updated_at=NOON)
    use(wares=section(Ware.objects.all()))
    build_sitemaps()
    client = staff("view_product", "view_attachedimage", "add_exclusion", "view_exclusion")
    (form,) = Page(client, "/admin/shop/product/1/change/").values("a.button[href*=add]", "href")
    assert "every page of “<b>Oak</b>”" in Page(client, form).text(".verdict")
    assert staff("add_exclusion").post(form).status_code == 403
    assert "<b>Oak</b>" in Page.after_post(client, form, reason="Recalled").text("#result_list")
    assert "Product 1" in Page(staff("view_exclusion"), EXCLUSIONS).text("#result_list")
    build_sitemaps(pending=True)
    assert locs() == []
    kind = ContentType.objects.get_for_model(Ware).pk
    statuses = [client.get(f"{ADD}?{q}").status_code for q in ("model=x", f"model={kind}&key=x")]
    assert statuses == [404, 403]
