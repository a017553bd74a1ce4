import gzip
import json
from datetime import timedelta

import pytest
from django.contrib.contenttypes.models import ContentType
from django.core.files.storage import FileSystemStorage
from django.db import OperationalError, connection

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import SitemapGenerator, SitemapIndexGenerator
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    command,
    let_time_pass,
    section,
    stored_files,
    use,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products
from tests.testapp.storages import Watched

A, B = f"{HOST}/a/", f"{HOST}/b/"
LINKS = [{"hreflang": "en", "href": A}, {"hreflang": "de", "href": B}]
DAILY = {"publication_name": "Daily", "date_field": "updated"}
STORY = {
    "title": "Oak",
    "publication_date": NOON,
    "publication_name": "Daily",
    "publication_language": "en",
}


def xml(*urls):
    return SitemapGenerator().build(urls)


def check(tmp_path, *documents):
    paths = [tmp_path / f"{number}.xml" for number in range(1, len(documents) + 1)]
    for path, document in zip(paths, documents, strict=True):
        path.write_bytes(document if isinstance(document, bytes) else document.encode())
    done = command("check_sitemaps", *map(str, paths))
    return done.status, done.out.replace(f"{tmp_path}/", "").splitlines()


def test_a_sound_published_set_passes():
    add_products(*range(1, 8))
    build_sitemaps()
    assert vars(command("check_sitemaps")) == {
        "status": 0,
        "out": "Files: 3. URLs: 7. Findings: 0.\n",
        "err": "",
    }


@pytest.mark.parametrize("options", [[], ["--compare"], ["--visit", "1"]])
def test_nothing_published_is_one_finding(options):
    add_products(1, 2)
    done = command("check_sitemaps", *options)
    (line,) = done.out.splitlines()
    assert (done.status, "Nothing is published" in line) == (1, True)


def test_json_is_all_that_is_printed():
    (product,) = add_products(1)
    AttachedImage.objects.attach(product, loc="/a.jpg")
    AttachedImage.objects.update(object_id="2")
    build_sitemaps()
    sound = {"ok": True, "files": 1, "urls": 1, "orphans": 1, "findings": []}
    assert json.loads(command("check_sitemaps", "--json").out) == sound
    use(products=Products, again=section(["/products/1/stool/"]))
    build_sitemaps()
    done = command("check_sitemaps", "--json")
    assert (done.status, json.loads(done.out)["ok"]) == (1, False)
    assert json.loads(done.out)["findings"] == [
        {
            "file": f"{HOST}/sitemap-again-1.xml.gz",
            "url": f"{HOST}/products/1/stool/",
            "code": "SITEMAP.DUPLICATE_URL",
            "reason": f"It is also listed in {HOST}/sitemap-products-1.xml.gz.",
        }
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_white_space_before_the_declaration_is_a_finding(tmp_path, encoding, pack):
    document = xml({"loc": A})
    assert check(tmp_path, pack(document.encode(encoding)))[0] == 0
    assert check(tmp_path, pack(("\n" + document.partition("\n")[2]).encode(encoding)))[0] == 0
    assert check(tmp_path, pack(f"\n {document}".encode(encoding)))[1] == [
        "1.xml: SITEMAP.PARSE_FAILED: It has white space before <?xml. Remove that."
    ]


@pytest.mark.parametrize(
    "harm",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.write_bytes(file.read_bytes()[:-9] + bytes(9)),
    ],
)
@pytest.mark.usefixtures("watched_storage")
def test_a_missing_or_damaged_file_is_named_and_force_mends_it(harm):
    add_products(1)
    build_sitemaps()
    harm(stored_files().pop())
    done = command("check_sitemaps")
    assert done.status == 1
    assert done.out.startswith(f"{HOST}/sitemap-products-1.xml.gz: SITEMAP.")
    build_sitemaps(force=True)
    assert command("check_sitemaps").status == 0


def test_a_url_in_two_published_shards_names_both():
    add_products(1)
    use(products=Products, again=section(["/products/1/stool/"]))
    build_sitemaps()
    assert command("check_sitemaps").out == (
        f"{HOST}/sitemap-again-1.xml.gz: {HOST}/products/1/stool/: SITEMAP.DUPLICATE_URL: "
        f"It is also listed in {HOST}/sitemap-products-1.xml.gz.\n"
    )


def test_sound_files_pass_with_links_across_them(tmp_path):
    documents = [
        gzip.compress(xml({"loc": A, "alternates": LINKS}).encode()),
        xml({"loc": B, "alternates": [*LINKS, {"hreflang": "fr", "href": "https://fr.test/b/"}]}),
        SitemapIndexGenerator().build([{"loc": f"{HOST}/1.xml"}]),
    ]
    assert check(tmp_path, *documents) == (0, ["Files: 3. URLs: 2. Findings: 0."])


@pytest.mark.parametrize(
    ("document", "finding"),
    [
        (
            xml({"loc": "https://other.test/"}, {"loc": A}),
            "https://other.test/: SITEMAP.FOREIGN_HOST",
        ),
        (xml({"loc": A}, {"loc": A}), f"{A}: SITEMAP.DUPLICATE_URL"),
        (xml({"loc": A, "alternates": LINKS}, {"loc": B}), f"{A}: SITEMAP.ONE_WAY_HREFLANG"),
        (xml({"loc": A, "priority": 1}).replace("1.0<", "7<"), f"{A}: SITEMAP.INVALID_PRIORITY"),
        (xml({"loc": A})[:-5], "SITEMAP.PARSE_FAILED"),
        (xml({"loc": A}).replace("/a/", "/a b/"), f"{HOST}/a b/: SITEMAP.INVALID_URL"),
        (xml({"loc": A, "lastmod": NOON}).replace("T12", " 12"), f"{A}: SITEMAP.INVALID_DATE"),
        (f"<urlset><url><loc>{A}</loc></url></urlset>", f"{A}: SITEMAP.PARSE_FAILED"),
        (SitemapIndexGenerator().build([{"loc": A}] * 2), f"{A}: SITEMAP.DUPLICATE_URL"),
        ("<urlset/>", "SITEMAP.EMPTY"),
        ("\n".join(f"{HOST}/{n}" for n in range(50_001)), "SITEMAP.TOO_LARGE: It has 50,001"),
    ],
    ids=lambda value: value[-20:],
)
def test_each_finding_names_the_file_and_the_url(tmp_path, document, finding):
    status, (line,) = check(tmp_path, document)
    assert status == 1
    assert line.startswith(f"1.xml: {finding}")


def test_a_file_past_50_mib_and_a_missing_file_are_findings(tmp_path):
    padded = gzip.compress(xml({"loc": A}).encode() + b" " * 50 * 1024 * 1024, 1)
    assert check(tmp_path, padded)[1][0].startswith("1.xml: SITEMAP.TOO_LARGE")
    assert "No such file" in command("check_sitemaps", str(tmp_path / "missing.xml")).out


def test_a_url_may_stand_in_one_news_section_and_one_other():
    add_products(1)  # too old for news tags, so only its section makes it news
    use(
        articles=Products,
        latest=section(Product.objects.all(), NewsSitemap, **DAILY),
        more=Products,
    )
    build_sitemaps(["articles", "latest"])
    assert command("check_sitemaps").status == 0
    build_sitemaps(["more"])
    assert command("check_sitemaps").out.count("DUPLICATE_URL") == 1


def test_in_given_files_the_news_tags_tell_which_entry_is_news(tmp_path, clock):
    plain, story = {"loc": A}, {"loc": A, "news": STORY}
    assert check(tmp_path, xml(plain), xml(story))[0] == 0
    for documents in ([xml(plain, story)], [xml(story), xml(plain), xml(story)]):
        (line,) = check(tmp_path, *documents)[1]
        assert line.endswith("DUPLICATE_URL: It is also listed in 1.xml.")


def test_a_file_takes_1000_news_entries(tmp_path, clock):
    full = xml(*({"loc": f"{A}{number}", "news": STORY} for number in range(1000)))
    assert check(tmp_path, full)[0] == 0
    another = full.splitlines()[2].replace(A, B)
    (line,) = check(tmp_path, full.replace("</urlset>", f"{another}</urlset>"))[1]
    assert line.startswith("1.xml: SITEMAP.TOO_LARGE: It has 1,001 news entries")


def test_a_site_whose_build_failed_is_a_finding(configure):
    add_products(1)
    second = {"BASE_URL": "https://de.test"}
    configure(SITES={"de": second})
    build_sitemaps()
    configure(SITES={"de": {**second, "SITEMAPS": "gone.sitemaps"}})
    build_sitemaps()
    for options in ([], ["--max-age", "60"], ["--compare"], ["--visit", "1"]):
        done = command("check_sitemaps", *options)
        assert done.status == 1
        assert done.out.startswith("de: SITEMAP.SITE_FAILED: Its last build failed. SITEMAPS")


def stale(max_age=3600):
    done = command("check_sitemaps", "--max-age", str(max_age))
    assert done.status == ("STALE" in done.out)
    return [line.partition(":")[0] for line in done.out.splitlines() if "SITEMAP.STALE" in line]


@pytest.mark.usefixtures("watched_storage")
def test_max_age_names_the_sections_without_a_recent_success_and_reads_no_shard():
    add_products(1)
    use(products=Products, about=About)
    assert stale() == ["products", "about"]
    build_sitemaps()
    let_time_pass(4000)
    Watched.calls.clear()
    assert (stale(5000), stale(), Watched.calls) == ([], ["products", "about"], [])
    use(products=section(None, items=lambda self: 1 / 0), about=About)
    build_sitemaps()  # changes nothing in "about"
    assert stale() == ["products"]
    use(about=About, new=About)
    assert stale() == ["new"]


def test_max_age_with_another_option_also_reads_the_files():
    add_products(1)
    build_sitemaps()
    assert command("check_sitemaps", "--max-age", "60", "--visit", "1").out == (
        "Sections: 1. Files: 1. URLs: 1. Visited: 1. Findings: 0.\n"
    )


@pytest.mark.parametrize(
    "arguments", [["--visit", "0"], ["--max-age", "-1"], ["--max-age", "nan"], ["a", "--compare"]]
)
def test_bad_options_are_refused(arguments):
    done = command("check_sitemaps", *arguments)
    assert (done.status, done.out, " take" in done.err) == (1, "", True)


def test_missing_tables_get_advice_in_place_of_a_traceback():
    def fail(*arguments):
        raise OperationalError("no such table: suave_sitemap_django_siteindex")

    with connection.execute_wrapper(fail):
        done = command("check_sitemaps")
    assert (done.status, "manage.py migrate" in done.err) == (1, True)


def test_media_without_an_object_are_counted_without_a_cursor_on_the_server(monkeypatch):
    (product,) = add_products(1)
    build_sitemaps()
    kind = ContentType.objects.get_for_model(product)
    AttachedImage.objects.bulk_create(
        AttachedImage(content_type=kind, object_id=str(1 + n % 2), loc=f"{HOST}/{n}.jpg")
        for n in range(2000)
    )
    monkeypatch.setattr(connection, "chunked_cursor", lambda: pytest.fail("pgbouncer loses it"))
    assert "whose object is gone: 1,000." in command("check_sitemaps", "--visit", "1").out


def test_a_site_that_lists_nothing_is_empty_unless_it_has_extra_sitemaps(configure):
    use(news=section(Product.objects.all(), NewsSitemap, **DAILY))
    build_sitemaps()
    done = command("check_sitemaps")
    assert done.status == 1
    assert done.out.startswith(f"{HOST}/sitemap.xml: SITEMAP.EMPTY: No section lists a page")
    configure(EXTRA_SITEMAPS=["/blog.xml"])
    assert command("check_sitemaps").status == 0


def test_a_published_story_gets_a_day_for_the_next_build_to_remove_it(clock):
    add_products(1)
    use(news=section(Product.objects.all(), NewsSitemap, **DAILY))
    build_sitemaps()
    clock.now += timedelta(hours=71)
    assert command("check_sitemaps").status == 0
    clock.now += timedelta(hours=2)
    assert "only the last two days" in command("check_sitemaps").out


@pytest.fixture
def export(configure, store_in, tmp_path):
    """The folder of an export of two sites, each with one shard."""
    folder = tmp_path / "public"
    store_in("django.core.files.storage.FileSystemStorage", "public", location=folder)
    configure(EXPORT={"STORAGE": "public"}, SITES={"de": {"BASE_URL": "https://de.test:8443"}})
    add_products(1)
    build_sitemaps()
    return folder


@pytest.mark.parametrize(
    "harm",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.write_bytes(gzip.compress(xml({"loc": A}).encode())),
    ],
    ids=["deleted", "emptied", "cut", "replaced"],
)
def test_each_harmed_file_of_an_export_is_named(export, harm):
    assert command("check_sitemaps").status == 0
    harm(export / "sitemap.xml")
    harm(export / "de.test_8443/sitemap-products-1.xml.gz")
    assert [line.split(": ")[:2] for line in command("check_sitemaps").out.splitlines()] == [
        [f"{HOST}/sitemap.xml", "SITEMAP.STORAGE_FAILED"],
        ["https://de.test:8443/sitemap-products-1.xml.gz", "SITEMAP.STORAGE_FAILED"],
    ]


def test_an_export_that_a_build_renews_during_the_check_is_sound(export, monkeypatch):
    open_file = FileSystemStorage.open

    def build_first(storage, name, *arguments):
        if name == "sitemap.xml":
            monkeypatch.undo()
            Product.objects.update(slug="bench")
            build_sitemaps()
        return open_file(storage, name, *arguments)

    monkeypatch.setattr(FileSystemStorage, "open", build_first)
    assert command("check_sitemaps").status == 0
    assert b"bench" in gzip.decompress((export / "sitemap-products-1.xml.gz").read_bytes())
