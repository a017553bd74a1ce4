from types import SimpleNamespace

import pytest
from django.utils import timezone

from tests.support.shop import NOON, use
from tests.testapp import sitemaps
from tests.testapp.storages import Watched


@pytest.fixture(autouse=True)
def _shop(transactional_db, settings, tmp_path):
    """Real commits, three rows to a shard, and a storage of the test's own."""
    settings.MEDIA_ROOT = str(tmp_path)
    settings.STORAGES = {
        **settings.STORAGES,
        "shards": {"BACKEND": "tests.testapp.storages.Watched"},
    }
    settings.SUAVE_SITEMAP = {**settings.SUAVE_SITEMAP, "STORAGE": "shards", "ROWS_PER_SHARD": 3}
    Watched.calls, Watched.hook = [], None
    use(products=sitemaps.Products)


@pytest.fixture
def configure(settings):
    def change(**keys):
        settings.SUAVE_SITEMAP = {**settings.SUAVE_SITEMAP, **keys}

    return change


@pytest.fixture
def clock(monkeypatch):
    """Django's time stands still at `clock.now`."""
    clock = SimpleNamespace(now=NOON)
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock


@pytest.fixture
def store_in(settings):
    def change(backend, alias="shards", **options):
        settings.STORAGES = {**settings.STORAGES, alias: {"BACKEND": backend, "OPTIONS": options}}

    return change


@pytest.fixture(params=[sitemaps.Products, sitemaps.DeclaredProducts], ids=["methods", "declared"])
def either_kind(request):
    use(products=request.param)
    return request.param


@pytest.fixture
def for_children(configure):
    """Sections that a child process can import."""
    configure(SITEMAPS="tests.testapp.sitemaps.for_children")
