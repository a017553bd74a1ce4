"""Each shortcut for media against the plain way."""

import base64
from importlib.util import find_spec
from unittest import mock
from uuid import UUID

import pytest
from django.core.files.storage import FileSystemStorage
from django.db.models import F, FileField
from django.utils.module_loading import import_string
from hypothesis import example, given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import jobs
from suave_sitemap_django.common.pages import guarded
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.reading import rows
from suave_sitemap_django.reading.columns import digest_of
from suave_sitemap_django.reading.file_urls import FileUrls
from suave_sitemap_django.reading.media import MediaRows
from suave_sitemap_django.sitemaps import Media
from suave_sitemap_django.writing import elements
from tests.support.effort import examples
from tests.support.needs import need, need_module
from tests.support.shop import add_products, crawl, entries, problems, section, use, written
from tests.testapp.models import Maker, Photo, Product
from tests.testapp.sitemaps import DeclaredProducts

# These storages are only asked for URLs, which takes no connection.
NOWHERE = "http://127.0.0.1:9"
BUCKET = {
    "bucket_name": "shop",
    "endpoint_url": NOWHERE,
    "region_name": "us-east-1",
    "access_key": "none",
    "secret_key": "none",
    "querystring_auth": False,
}


@pytest.fixture(autouse=True)
def _no_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def s3_class():
    need_module("boto3")
    return import_string("storages.backends.s3.S3Storage")


def google(**options):
    need(find_spec("google") and find_spec("google.cloud.storage"), "google-cloud-storage")
    credentials = import_string("google.auth.credentials.AnonymousCredentials")()
    keys = {"bucket_name": "shop", "project_id": "none", "querystring_auth": False}
    kind = import_string("storages.backends.gcloud.GoogleCloudStorage")
    return kind(credentials=credentials, **keys, **options)


def azure(**options):
    need(find_spec("azure") and find_spec("azure.storage.blob"), "azure-storage-blob")
    key = base64.b64encode(b"none").decode()
    address = f"AccountName=shop;AccountKey={key};BlobEndpoint={NOWHERE}/shop"
    kind = import_string("storages.backends.azure_storage.AzureStorage")
    return kind(connection_string=address, azure_container="media", **options)


STORAGES = {
    "disk": lambda: FileSystemStorage(base_url="https://cdn.test/a b/"),
    "s3": lambda: s3_class()(**BUCKET, location="up loads/"),
    "s3 behind a domain": lambda: s3_class()(**BUCKET, custom_domain="cdn.test"),
    "google": lambda: google(location="media"),
    "google behind a domain": lambda: google(custom_endpoint="https://cdn.test"),
    "azure": lambda: azure(location="media"),
    "azure behind a domain": lambda: azure(custom_domain="cdn.test"),
}
plain_names = st.from_regex(r"[aZ0_-]{1,3}([./][aZ0_-]{1,3}){0,3}", fullmatch=True)
any_names = st.none() | st.text("aé茶²/./\\ %+~?#:'\n", max_size=6)


@pytest.mark.filterwarnings("ignore:datetime.datetime.utcnow:DeprecationWarning")  # AzureStorage's
@pytest.mark.parametrize("name", STORAGES)
def test_file_urls_are_the_storages_own(name):
    storage = STORAGES[name]()
    urls = urls_of(storage)
    assert urls.root

    @settings(max_examples=examples(40))
    @given(st.lists(plain_names, max_size=3) | st.lists(plain_names | any_names, max_size=3))
    @example(["a.jpg", "a\nb"])
    @example(["é/茶².jpg", "a/../b", "a//b", "a.", "../a"])
    @example(["a/" * 300 + "a", "a" * 1100])
    def check(names):
        assert urls.of(names) == [name and guarded(storage.url, name) for name in names]

    check()


def test_a_storage_that_signs_or_renames_is_asked_for_each_file():
    class Lowering(s3_class()):
        def _normalize_name(self, name):
            return super()._normalize_name(name).lower()

    assert urls_of(Lowering(**BUCKET)).of(["A.jpg"]) == [f"{NOWHERE}/shop/a.jpg"]
    assert urls_of(s3_class()(**BUCKET | {"querystring_auth": True})).root is None


def test_unchanged_images_in_s3_are_not_rendered_until_their_urls_change(monkeypatch):
    def keep_photos_in(**options):
        monkeypatch.setattr(Photo.file.field, "storage", s3_class()(**BUCKET, **options))

    Photo.objects.create(product=add_products(1)[0], file="a.jpg")
    use(products=DeclaredProducts)
    keep_photos_in()
    build_sitemaps()
    with mock.patch.object(jobs, "make_writer", wraps=jobs.make_writer) as render:
        assert written(build_sitemaps()) == render.call_count == 0
    keep_photos_in(location="new")
    build_sitemaps()
    assert [image.loc for image in entries()[0].images] == [f"{NOWHERE}/shop/new/a.jpg"]


def urls_of(storage):
    return FileUrls(FileField(storage=storage))


def _shop_with(files_by_product):
    Product.objects.all().delete()
    Maker.objects.all().delete()
    makers = [Maker.objects.create(logo=name) for name in ("a.jpg", "b.jpg")]
    for key, files in enumerate(files_by_product, start=1):
        (product,) = add_products(key)
        Photo.objects.bulk_create(Photo(product=product, file=file) for file in files)
        product.stockists.set(makers[: key % 3])
        if key % 2:
            AttachedImage.objects.attach(product, loc="/media/c.jpg")


def _built():
    report = build_sitemaps(force=True)
    assert report.ok
    return problems(report), [shard.xml for shard in crawl().values()]


@settings(max_examples=examples(15))
@given(
    files=st.lists(
        st.lists(st.sampled_from(["a.jpg", "c.jpg", "d", "e", ""]), max_size=3),
        min_size=1,
        max_size=7,
    ),
    most=st.integers(0, 6),
    members=st.fixed_dictionaries(
        {"i18n": st.booleans(), "alternates": st.just(True)},
        optional={"videos": st.just(lambda self, product: [{"title": str(product.pk)}])},
    ),
)
def test_media_are_the_same_however_they_are_fetched_and_joined(configure, files, most, members):
    configure(ROWS_PER_SHARD=5)
    _shop_with(files)
    images = [DeclaredProducts.images, Media("stockists", loc=F("logo"))]
    use(products=section(Product.objects.all(), DeclaredProducts, images=images, **members))
    quick = _built()
    with (
        mock.patch.object(rows, "MOST_ROWS_AT_ONCE", most),
        mock.patch.object(elements, "_none_repeats_or_overflows", return_value=False),
    ):
        assert _built() == quick


def test_an_edit_is_found_among_media_too_many_to_hold(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS_AT_ONCE", 2)
    _shop_with([["a", "b"], ["d", "e"]])
    use(products=DeclaredProducts)
    build_sitemaps()
    Photo.objects.filter(file="e").update(file="f")
    assert written(build_sitemaps()) == 1
    assert [image.loc[-1] for image in entries()[1].images] == ["d", "f"]


@given(st.lists(st.integers(0, 3)))
def test_each_owner_gets_its_rows_in_any_order(owners):
    positions = MediaRows("images", Product, owners, {}).positions
    expected = {key: [at for at, owner in enumerate(owners) if owner == key] for key in owners}
    assert {key: list(each) for key, each in positions.items()} == expected


def test_columns_that_differ_have_different_digests():
    tables = [
        [["a", "b"]],
        [["ab", ""]],
        [["a"], ["b"]],
        [["a\0b"]],
        [["a\0", "b"]],
        [["a", "\0b"]],
        [["\ud800"]],
        [[(UUID(int=1), "\ud800")]],
        [[(UUID(int=1), "\ud801")]],
        [[(UUID(int=1), "a")]],
        [["1"]],
        [[1]],
        [[None]],
        [[""]],
        [[]],
    ]
    assert len(set(map(digest_of, tables))) == len(tables)
