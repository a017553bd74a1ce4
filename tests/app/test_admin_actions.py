"""What can be done from the admin, and the history that it shows."""

import csv
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.models import QuerySet
from django.test import Client
from django.urls import reverse
from django.utils import formats, timezone

from example_project.shop.models import Product as Ware
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import changes
from suave_sitemap_django.building.lease import BuildLease
from suave_sitemap_django.models import Build, Exclusion, Mark, SiteIndex, Trouble
from suave_sitemap_django.status import left_out
from tests.support.admin import STATUS, Page, section_url, staff
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    let_time_pass,
    locs,
    on_another_thread,
    open_troubles,
    product_urls,
    section,
    sharp_falls,
    use,
)
from tests.support.watching import watcher_record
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
    data = {"alarms": sharp_falls().get().pk, "pattern": "/*", "counted": "/*"}
    assert {client.post(url, data).status_code for url in (BUILD, DISMISS, ADD)} == {403}
    assert staff("view_section", "build_sitemaps").post(DISMISS, data).status_code == 403
    assert staff("view_section", "dismiss_sharp_fall").post(BUILD).status_code == 403
    assert {admin_client.get(url, data).url for url in (BUILD, DISMISS)} == {STATUS}
    assert not LogEntry.objects.exists()


def test_a_quick_build_runs_in_the_request_and_outside_its_transaction(monkeypatch):
    def note(**_):
        was_atomic.append(connection.in_atomic_block)

    was_atomic = []
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(Products, "priority", lambda self, row: note(), raising=False)
    add_products(1, 2)
    assert (
        build_now() == "Built. Pages added to a section: 2, changed: 0, removed from a section: 0."
    )
    assert (locs(), set(was_atomic)) == (product_urls(1, 2), {False})
    assert LogEntry.objects.get().object_repr == "Build now"


def test_a_build_that_fails_or_must_wait_says_so(configure):
    with BuildLease().taken(full=True):
        assert build_now().startswith("A build is running already.")
    use(products=section(None, items=lambda self: 1 / 0))
    assert build_now().endswith("Something below needs attention.")
    configure(SITEMAPS="gone.sitemaps")
    assert build_now().startswith("The build failed.")


def test_build_now_after_the_session_has_expired_ends_on_the_status_page(admin_user):
    client = Client()
    login = client.post(BUILD).url
    page = Page.after_post(client, login, username=admin_user.username, password="password")
    assert page.response.redirect_chain[-1][0] == STATUS


@pytest.mark.parametrize("status", ["succeeded", "failed"])
def test_one_slow_build_does_not_keep_the_button_from_building(status):
    add_products(1)
    build_sitemaps()
    build_sitemaps()
    Build.objects.filter(pk=Build.objects.latest("pk").pk).update(seconds=60, status=status)
    SiteIndex.objects.update(seconds=60)
    assert build_now().startswith("Built.")


@pytest.mark.parametrize("seconds", [0, 60])
def test_the_button_holds_back_what_strict_does(seconds):
    add_products(1, 2)
    build_sitemaps()
    add_products(3)
    add_products(4, slug="a/b")
    build_sitemaps(strict=True)
    Build.objects.update(seconds=seconds)
    assert "held back" in build_now()
    assert (set(product_urls(3)) & set(locs()), Mark.objects.count()) == (set(), 0)


@pytest.mark.parametrize("timed", [Build, SiteIndex])
def test_a_slow_build_is_left_to_the_next_build_or_the_watcher(timed):
    use(products=Products, about=About)
    for names in [None] if timed is Build else [["products"], ["about"]]:
        build_sitemaps(names)
    timed.objects.update(seconds=10)
    build_sitemaps(["products"])  # quick, and no measure of the whole
    add_products(1)
    use(products=Products, about=section(["/new/"]))
    assert "No watcher is running" in build_now()
    watcher_record().show_life(120)
    assert "The watcher will do it now" in build_now()
    assert locs() == [f"{HOST}/about/"]
    build_sitemaps(pending=True)
    assert (locs(), Mark.objects.count()) == ([*product_urls(1), f"{HOST}/new/"], 0)


@pytest.mark.usefixtures("_fall")
def test_an_alarm_is_dismissed_but_not_one_that_came_later():
    client = staff("view_section", "dismiss_sharp_fall")
    page = Page(client)
    assert page.text("#falls li").startswith("products : from 40 to 5 pages")
    (shown,) = page.values("#falls [name=alarms]")
    later = sharp_falls().create(**sharp_falls().values().get() | {"id": int(shown) + 1})
    page = Page.after_post(client, DISMISS, alarms=shown)
    assert page.text(".messagelist").startswith("Dismissed the alarm for products.")
    assert sharp_falls().get(ended=None) == later
    assert "ended already" in Page.after_post(client, DISMISS, alarms=shown).text("body")
    assert LogEntry.objects.earliest("pk").object_repr == "Dismiss an alarm"
    assert client.post(DISMISS, {"alarms": "x"}).status_code == 400


@pytest.mark.parametrize("code", ["EMPTIED", "MORE_BAD_ROWS"])
def test_a_group_of_troubles_that_may_be_meant_is_dismissed_at_once(configure, code):
    configure(ROWS_PER_SHARD=1000, SITES={"b": {"BASE_URL": "https://b.test"}})
    use(products=Products)
    add_products(*range(1, 3 if code == "EMPTIED" else 500))
    build_sitemaps()
    if code == "EMPTIED":
        Product.objects.all().delete()
    else:
        Product.objects.filter(pk__lte=21).update(slug="a/b")
    build_sitemaps()
    assert [each for each, _ in open_troubles()] == [code, code]
    client = staff("view_section", "dismiss_sharp_fall")
    for trouble in Trouble.objects.all():
        changed = Page(client, CHANGES, alarm=trouble.pk).texts(".field-site")
        assert changed == [trouble.site] * (2 if code == "EMPTIED" else 21)
    (ids,) = Page(client).values("#all-alarms [name=alarms]")
    page = Page.after_post(client, DISMISS, alarms=ids)
    assert page.text(".verdict").startswith("Healthy.")
    build_sitemaps()
    assert open_troubles() == []


def test_a_failure_cannot_be_dismissed(admin_client):
    use(products=section(None, items=lambda self: 1 / 0))
    build_sitemaps()
    admin_client.post(DISMISS, {"alarms": Trouble.objects.get().pk})
    assert open_troubles() == [("SECTION_FAILED", "products")]


@pytest.mark.usefixtures("_fall")
def test_an_alarm_links_to_its_own_builds_changes_and_a_day_to_that_days(admin_client):
    let_time_pass(86_400)
    Product.objects.filter(pk=1).delete()
    build_sitemaps()
    link = Page(admin_client).links("#falls")[-1]
    pages = Page(admin_client, link).texts("#result_list .field-page")
    assert set(pages) == set(product_urls(*range(6, 41)))
    days = [each for each in Page(admin_client, CHANGES).links() if "day=" in each]
    counts = [len(Page(admin_client, CHANGES + day).texts(".field-page")) for day in days]
    assert counts == [1, 35]
    assert admin_client.get(CHANGES, {"day": "x"}).status_code == 302


def test_the_filtered_changes_are_downloaded_with_text_as_text(admin_client, monkeypatch):
    monkeypatch.setattr("suave_sitemap_django.status.change_log.VALUES_PER_QUERY", 1)
    for paths in (["/old/"], ["/a,b/", "/c/"]):
        use(**{"=1+1": section(paths)})
        build_sitemaps()
    (link,) = Page(admin_client, CHANGES, kind__exact="added").links("#about-the-log")
    text = b"".join(admin_client.get(link).streaming_content).decode("utf-8-sig")
    head, *rows = csv.reader(text.splitlines())
    assert head == ["url", "change", "site", "section", "time"]
    assert sorted(row[:4] for row in rows) == [
        [HOST + path, "added", "default", "'=1+1"] for path in ("/a,b/", "/c/")
    ]
    assert staff("view_exclusion").get(link).status_code == 403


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
        return sorted(Page(admin_client, CHANGES, **query).texts("#result_list .field-page"))

    configure(SITES={"b": {"BASE_URL": "https://b.test"}})
    add_products(1)
    use(products=Products, pages=section(["/old/"]))
    build_sitemaps()
    add_products(2)
    use(products=Products, pages=section(["/grün/"]))
    build_sitemaps()
    assert len(listed()) == 6
    assert listed(site="b", kind__exact="removed") == ["https://b.test/old/"]
    assert listed(site="default", section="products") == product_urls(2)
    assert listed(q="grün") == ["https://b.test/grün/", f"{HOST}/grün/"]
    assert listed(q="\0<b>", kind__exact="x") == []


def test_the_admin_says_when_a_build_could_not_record_every_change(admin_client, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 2)
    add_products(1)
    build_sitemaps()
    add_products(*range(2, 7))
    build_sitemaps()
    assert "complete only after" in Page(admin_client, CHANGES).text("#about-the-log")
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


def test_a_changed_pattern_tells_what_leaves_and_what_comes_back(admin_client):
    add_products(1, 2, 10, 11, 12, 13)
    old = Exclusion.objects.create(pattern="/products/1*")
    Exclusion.objects.create(pattern="/products/13/*")
    build_sitemaps()
    page = Page.after_post(admin_client, f"{EXCLUSIONS}{old.pk}/change/", pattern="/products/*2/*")
    assert page.text("#matches strong") == (
        "This takes 1 listed page out of the sitemap. 3 pages come back."
    )


@pytest.mark.parametrize(
    ("pattern", "named"), [("/cart", ["/cart/"]), ("/hilfe/", ["/de/hilfe/"]), ("/car", [])]
)
def test_a_near_miss_is_named_with_its_page(admin_client, pattern, named):
    use(pages=section(["/cart/", "/de/hilfe/"]))
    build_sitemaps()
    page = Page(admin_client, ADD, pattern=pattern)
    assert page.text("#matches").startswith("This takes 0 listed pages")
    assert page.links("#matches") == [HOST + each for each in named]


def test_saving_an_exclusion_twice_makes_one(admin_client):
    Ware.objects.create(pk=1, name="Oak", slug="stool", updated_at=NOON)
    of_object = f"{ADD}?model={ContentType.objects.get_for_model(Ware).pk}&key=1"
    for _ in range(2):
        for pattern in ("/a/", "/A/"):
            Page.after_post(admin_client, ADD, pattern=pattern, counted=pattern, reason="Old")
        Page.after_post(admin_client, of_object, reason="Old")
    page = Page.after_post(admin_client, of_object, reason="Another reason")
    assert page.text(".errorlist") == "There is such an exclusion already."
    assert sorted(map(str, Exclusion.objects.all())) == ["/A/", "/a/", "product 1"]


def test_two_clicks_at_the_same_moment_make_one_exclusion():
    if connection.vendor == "sqlite":
        pytest.skip("SQLite lets only one of them write.")
    clients, both = [staff("add_exclusion") for _ in range(4)], Barrier(4, timeout=10)

    def click(client):
        both.wait()
        return on_another_thread(lambda: client.post(ADD, {"pattern": "/a/", "counted": "/a/"}))

    with ThreadPoolExecutor(4) as threads:
        assert {each.status_code for each in threads.map(click, clients)} == {302}
    assert Exclusion.objects.count() == 1


def test_exclusions_are_found_by_what_the_list_shows(admin_client):
    def found(text, client=admin_client):
        return Page(client, EXCLUSIONS, q=text).texts("#result_list .sitemap-address")

    ware = Ware.objects.create(pk=1, name="Oak stool", slug="stool", updated_at=NOON)
    Exclusion.objects.create(content_object=ware)
    Exclusion.objects.create(pattern="/%E5%82%99%E5%89%8D/", reason="Sold out")
    assert found("stool oak") == ["Oak stool"]
    assert found("備前") == found("sold") == ["/%E5%82%99%E5%89%8D/"]
    assert found("oak", staff("view_exclusion")) == []


@pytest.mark.parametrize("kind", [QuerySet.all, list])
def test_an_objects_exclusion_lists_just_the_urls_that_go(admin_client, kind):
    def location(self, ware):
        return reverse("cup", args=[ware.pk, ware.slug])

    def listed(url):
        return Page(admin_client, url).links("#matches")

    Ware.objects.bulk_create(Ware(pk=n, slug="stool", updated_at=NOON) for n in (1, 2))
    paths = section(["/products/1/stool/", "/products/1/stool/reviews/"])
    use(
        cups=section(None, items=lambda self: kind(Ware.objects.all()), location=location),
        paths=paths,
    )
    build_sitemaps()
    before, form = set(locs()), f"{ADD}?model={ContentType.objects.get_for_model(Ware).pk}&key=1"
    announced = listed(form)
    Page.after_post(admin_client, form)
    build_sitemaps(pending=True)
    assert announced == sorted(before - set(locs())) == [f"{HOST}/cups/1/stool/", *product_urls(1)]
    assert listed(f"{EXCLUSIONS}{Exclusion.objects.get().pk}/change/") == announced


@pytest.mark.parametrize("pattern", ["", "search/*", "/a\0"])
def test_a_bad_pattern_gets_a_message(admin_client, pattern):
    page = Page.after_post(admin_client, ADD, pattern=pattern, counted=pattern)
    assert (bool(page.texts(".errorlist")), Exclusion.objects.count()) == (True, 0)


def test_a_pattern_can_be_confirmed_while_the_settings_are_wrong(admin_client, configure):
    configure(BASE_URL="shop")
    page = Page.after_post(admin_client, ADD, pattern="/a/")
    assert "There may be more" in page.text("#matches")
    Page.after_post(admin_client, ADD, pattern="/a/", counted=page.values("[name=counted]")[0])
    assert Exclusion.objects.get().pattern == "/a/"


def test_a_count_that_ran_out_of_time_says_so(admin_client, monkeypatch):
    monkeypatch.setattr(left_out, "COUNTING_SECONDS", 0)
    add_products(*range(1, 8))
    build_sitemaps()
    assert "There may be more" in Page(admin_client, ADD, pattern="/*").text("#matches")


def test_an_object_is_left_out_from_its_panel_by_someone_who_may_see_it():
    Ware.objects.create(pk=1, name="<b>Oak</b>", slug="stool", updated_at=NOON)
    use(wares=section(Ware.objects.all()))
    build_sitemaps()
    client = staff("view_product", "view_attachedimage", "add_exclusion", "view_exclusion")
    (form,) = Page(client, "/admin/shop/product/1/change/").values("a.button[href*=add]", "href")
    assert "these pages of “<b>Oak</b>”" in Page(client, form).text(".verdict")
    assert staff("add_exclusion").post(form).status_code == 403
    assert "<b>Oak</b>" in Page.after_post(client, form, reason="Recalled").text("#result_list")
    assert "Product 1" in Page(staff("view_exclusion"), EXCLUSIONS).text("#result_list")
    build_sitemaps(pending=True)
    assert locs() == []
    kind = ContentType.objects.get_for_model(Ware).pk
    statuses = [client.get(f"{ADD}?{q}").status_code for q in ("model=x", f"model={kind}&key=x")]
    assert statuses == [404, 403]
