import os
import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest

from suave_sitemap_django import core
from suave_sitemap_django.core import SitemapUrl, compute_url_hash

from .samples import FULL, IMAGE, VIDEO, pages


@pytest.mark.parametrize(
    "change",
    [
        {"loc": "https://shop.test/b/"},
        *({field: None} for field in ("lastmod", "changefreq", "priority")),
        {"alternates": FULL["alternates"][:1]},
        {"images": [{**IMAGE, "caption": "Another"}]},
        {"videos": [{**VIDEO, "live": True}]},
    ],
)
def test_the_hash_covers_the_url_and_all_its_metadata(change):
    assert compute_url_hash(SitemapUrl(**FULL | change)) != compute_url_hash(SitemapUrl(**FULL))


def test_the_hash_is_the_same_in_every_process():
    code = (
        "from suave_sitemap_django.core import *; from tests.core.samples import FULL;"
        "print(compute_url_hash(SitemapUrl(**FULL)))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == compute_url_hash(SitemapUrl(**FULL))


def test_the_hash_ignores_the_order_of_fields_alternates_and_tags_and_the_zone():
    other = dict(reversed(FULL.items())) | {
        "alternates": FULL["alternates"][::-1],
        "videos": [{**VIDEO, "tags": VIDEO["tags"][::-1]}],
        "lastmod": FULL["lastmod"].astimezone(ZoneInfo("Asia/Tokyo")),
    }
    assert compute_url_hash(SitemapUrl(**other)) == compute_url_hash(SitemapUrl(**FULL))


def test_detect_changes_lists_added_removed_and_modified_locs():
    gone, same, edited, new = pages(4)
    current = [same, SitemapUrl(loc=edited.loc, priority=1), new]
    assert core.detect_changes(iter([gone, same, edited]), iter(current)) == (
        core.ChangeDetectionResult(added=[new.loc], removed=[gone.loc], modified=[edited.loc])
    )


def test_the_builder_has_the_same_detect_changes():
    assert core.IncrementalSitemapBuilder.detect_changes is core.detect_changes
