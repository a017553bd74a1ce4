"""The whole life cycle on each kind of storage. None of it depends on the database."""

import gzip

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import storages

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import IncrementalSitemapBuilder, parse_sitemap, parse_sitemap_index
from suave_sitemap_django.models import Shard
from suave_sitemap_django.status.served import Served
from suave_sitemap_django.storage import DjangoStorageAdapter
from suave_sitemap_django.storage.shards import read_file
from tests.core.samples import pages
from tests.support import buckets
from tests.support.shop import add_products, command, locs, product_urls, written
from tests.testapp.models import Product

# django-storages' Azure backend, on Python 3.12 and later.
pytestmark = pytest.mark.filterwarnings("ignore:datetime.datetime.utcnow:DeprecationWarning")

XML_TOO = {"gzip": True, "gzip_content_types": ["application/xml", "text/xml"]}
KINDS = {
    "disk": ("disk", {}),
    "memory": ("memory", {}),
    "S3": ("s3", {"location": "site/files", "default_acl": "private"}),
    "S3 that compresses and keeps names": ("s3", {**XML_TOO, "file_overwrite": False}),
    "GCS": ("gcs", {"location": "site/files"}),
    "GCS that keeps names": ("gcs", {"file_overwrite": False}),
    "Azure": ("azure", {"location": "site/files"}),
    "Azure that overwrites": ("azure", {"overwrite_files": True}),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def disk():
    return lambda: ("django.core.files.storage.FileSystemStorage", {})


@pytest.fixture
def memory():
    return lambda: ("django.core.files.storage.InMemoryStorage", {})


@pytest.fixture(scope="module")
def s3():
    with buckets.s3() as make:
        yield make


@pytest.fixture(scope="module")
def gcs():
    with buckets.gcs() as make:
        yield make


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with buckets.azure(tmp_path_factory.mktemp("azurite")) as make:
        yield make


@pytest.fixture
def storage(request, store_in, kind):
    emulator, own = KINDS[kind]
    backend, options = request.getfixturevalue(emulator)()
    store_in(backend, **options, **own)
    return storages["shards"]


def read(storage, name):
    with storage.open(name) as file:
        return file.read()


def published_paths():
    return list(Shard.objects.order_by("number").values_list("path", flat=True))


@each_kind
def test_build_serve_replace_repair_and_sweep(storage, configure, client):
    configure(GRACE_SECONDS=0)
    add_products(*range(1, 7))
    assert [written(build_sitemaps()), written(build_sitemaps())] == [2, 0]
    (folder,) = {path.rpartition("/")[0] for path in published_paths()}
    storage.save(f"{folder}/products.1.{'0' * 12}.xmlgz", ContentFile(b"of a killed build"))
    storage.delete(published_paths()[0])
    assert client.get("/sitemap-products-1.xml.gz").status_code == 503
    assert [file.path for file in Served().files.missing] == published_paths()[:1]
    with pytest.raises(FileNotFoundError):
        read_file(storage, published_paths()[0])
    Product.objects.filter(pk=6).delete()
    report = build_sitemaps()
    assert (written(report), report.warnings) == (2, [])
    assert locs() == product_urls(1, 2, 3, 4, 5)
    assert len(storage.listdir(folder)[1]) == 2
    assert command("check_sitemaps").status == 0


def headers_of(storage, name):
    """The type, encoding and caching that the bucket serves the file with."""
    path = f"{storage.location}/{name}".lstrip("/")
    if hasattr(storage, "azure_container"):
        found = storage.client.get_blob_client(path).get_blob_properties().content_settings
    elif hasattr(storage, "project_id"):
        found = storage.bucket.get_blob(path)
    else:
        found = storage.bucket.Object(path)
    return found.content_type, found.content_encoding or None, found.cache_control


@each_kind
def test_export_edit_lose_a_file_and_delete(storage, kind, configure):
    sites = {"de": {"BASE_URL": "https://de.test"}}
    configure(STORAGE=None, EXPORT={"STORAGE": "shards"}, GRACE_SECONDS=0, SITES=sites)
    add_products(*range(1, 8))
    assert build_sitemaps().errors == []
    storage.delete("sitemap-products-1.xml.gz")
    DjangoStorageAdapter(storage).write("de.test/sitemap-products-1.xml.gz", b"")
    Product.objects.filter(pk__gt=5).delete()
    assert build_sitemaps().errors == []
    for folder, host in (("", "shop.test"), ("de.test/", "de.test")):
        index = parse_sitemap_index(read(storage, f"{folder}sitemap.xml"))
        shards = [read(storage, folder + entry.loc.rpartition("/")[2]) for entry in index]
        assert [u.loc for each in shards for u in parse_sitemap(gzip.decompress(each))] == locs(
            host
        )
        assert not storage.exists(f"{folder}sitemap-products-3.xml.gz")
    if kind not in ("disk", "memory"):
        cache = "public, max-age=3600"
        assert headers_of(storage, "sitemap.xml") == ("application/xml", None, cache)
        assert headers_of(storage, "sitemap-products-1.xml.gz") == ("application/gzip", None, cache)


@each_kind
def test_the_adapter_replaces_under_exactly_that_name(storage):
    for count, folder in ((3, "maps"), (1, "./maps/")):
        builder = IncrementalSitemapBuilder(
            storage=DjangoStorageAdapter(storage), base_url="https://shop.test", output_dir=folder
        )
        builder.extend(pages(count))
        builder.finalize()
    assert parse_sitemap(read(storage, "maps/sitemap-1.xml")) == pages(1)
    assert len(storage.listdir("maps")[1]) == 2


def test_a_bucket_that_inflates_everything_still_serves_and_exports_gzip(s3, store_in, configure):
    backend, options = s3()
    store_in(backend, **options, gzip=True, object_parameters={"ContentEncoding": "gzip"})
    configure(EXPORT={"STORAGE": "shards"})
    add_products(1)
    assert build_sitemaps().ok
    assert read(storages["shards"], published_paths()[0]).startswith(b"<?xml")
    assert locs() == product_urls(1)
    assert read(storages["shards"], "sitemap-products-1.xml.gz").startswith(b"\x1f\x8b")
