import stat
import uuid

import boto3
import pytest
from django.core.files.storage import FileSystemStorage, storages
from moto.server import ThreadedMotoServer

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import IncrementalSitemapBuilder, parse_sitemap
from suave_sitemap_django.models import Shard
from suave_sitemap_django.storage import DjangoStorageAdapter
from tests.core.samples import pages, refused
from tests.support.shop import add_products, command, locs, product_urls, stored_files, written
from tests.testapp.models import Product
from tests.testapp.storages import Bucket, Watched

KEYS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
S3 = "storages.backends.s3.S3Storage"
BACKENDS = {
    "disk": ("django.core.files.storage.FileSystemStorage", {}),
    "memory": ("django.core.files.storage.InMemoryStorage", {}),
    "like GCS": ("tests.testapp.storages.Bucket", {}),
    "like Azure": ("tests.testapp.storages.Container", {}),
    **{
        f"S3 gzip={packs} overwrite={overwrites}": (
            S3,
            {"gzip": packs, "file_overwrite": overwrites},
        )
        for packs in (False, True)
        for overwrites in (False, True)
    },
}


@pytest.fixture(scope="module")
def s3_endpoint():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(params=BACKENDS)
def storage(request, store_in, monkeypatch):
    backend, options = BACKENDS[request.param]
    if backend == S3:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        endpoint, bucket = request.getfixturevalue("s3_endpoint"), uuid.uuid4().hex
        boto3.client("s3", endpoint_url=endpoint, **KEYS).create_bucket(
            Bucket=bucket, ACL="private"
        )
        options = options | {
            "endpoint_url": endpoint,
            "bucket_name": bucket,
            "location": "site/files",
            "default_acl": "private",
            "access_key": "dummy",
            "secret_key": "dummy",
            "region_name": "us-east-1",
        }
    store_in(backend, **options)
    return storages["shards"]


def test_build_serve_replace_repair_and_sweep(storage, configure, client):
    configure(GRACE_SECONDS=0)
    add_products(*range(1, 7))
    assert [written(build_sitemaps()), written(build_sitemaps())] == [2, 0]
    (folder,) = {path.rpartition("/")[0] for path in published_paths()}
    storage.delete(published_paths()[0])
    assert client.get("/sitemap-products-1.xml.gz").status_code == 503
    Product.objects.filter(pk=6).delete()
    report = build_sitemaps()
    assert (written(report), report.warnings) == (2, [])
    assert locs() == product_urls(1, 2, 3, 4, 5)
    assert len(storage.listdir(folder)[1]) == 2
    assert command("check_sitemaps").status == 0


def published_paths():
    return list(Shard.objects.order_by("number").values_list("path", flat=True))


def test_the_adapter_replaces_under_exactly_that_name(storage):
    for count, folder in ((3, "maps"), (1, "./maps/")):
        builder = IncrementalSitemapBuilder(
            storage=DjangoStorageAdapter(storage), base_url="https://shop.test", output_dir=folder
        )
        builder.extend(pages(count))
        builder.finalize()
    with storage.open("maps/sitemap-1.xml") as file:
        assert parse_sitemap(file.read()) == pages(1)
    assert len(storage.listdir("maps")[1]) == 2


def test_a_bucket_that_inflates_everything_still_serves_gzip(store_in):
    store_in("tests.testapp.storages.InflatingBucket")
    add_products(1)
    build_sitemaps()
    assert locs() == product_urls(1)


def test_the_adapter_is_atomic_on_a_local_disk(tmp_path):
    adapter = DjangoStorageAdapter(Watched(tmp_path, allow_overwrite=True))
    adapter.write("a.xml", b"old")
    Watched.hook = lambda call: call == "save" and 1 / 0
    with refused("STORAGE_FAILED", "a.xml"):
        adapter.write("a.xml", b"failed")
    Watched.hook = None
    with (tmp_path / "a.xml").open("rb") as reader:
        adapter.write("a.xml", b"new")
        assert reader.read() == b"old"
    (file,) = tmp_path.iterdir()
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", 0o644)


def test_the_adapter_raises_when_the_storage_renames():
    class Renaming(Bucket):
        def _save(self, name, content):
            return super()._save(f"{name}.1", content)

    storage = Renaming()
    with refused("STORAGE_FAILED", "renamed"):
        DjangoStorageAdapter(storage).write("a.xml", b"")
    assert storage.objects == {}


def test_the_adapter_stays_inside_the_storage(tmp_path):
    with refused("STORAGE_FAILED", "outside"):
        DjangoStorageAdapter(FileSystemStorage(tmp_path / "inside")).write("../a.xml", b"")


def test_the_set_is_served_from_the_old_storage_until_it_is_built_in_the_new(configure, store_in):
    add_products(1)
    build_sitemaps()
    store_in("django.core.files.storage.InMemoryStorage", alias="new")
    configure(STORAGE="new", PREFIX="", GRACE_SECONDS=0)
    assert locs() == product_urls(1)
    assert written(build_sitemaps()) == 1
    assert (locs(), stored_files()) == (product_urls(1), set())
