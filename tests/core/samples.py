from contextlib import contextmanager
from datetime import UTC, date, datetime

import pytest

from suave_sitemap_django.core import SitemapError, SitemapUrl

PAGE = "https://shop.test/a/"
IMAGE = {
    "loc": "https://cdn.test/a.jpg",
    "caption": "An oak stool",
    "geo_location": "Gent",
    "title": "Stool",
    "license": "https://shop.test/licence/",
}
SHORT_VIDEO = {
    "thumbnail": "https://cdn.test/t.jpg",
    "title": "Oak stool",
    "description": "How it is made",
    "content_loc": "https://cdn.test/v.mp4",
}
VIDEO = {
    **SHORT_VIDEO,
    "player_loc": "https://cdn.test/player?v=1&hd=1",
    "duration": 75,
    "expiration": date(2030, 1, 1),
    "rating": 4.5,
    "view_count": 0,
    "publication_date": datetime(2025, 3, 9, tzinfo=UTC),
    "tags": ["oak", "stool"],
    "family_friendly": True,
    "restriction": {"relationship": "allow", "values": ["BE", "NL"]},
    "requires_subscription": False,
    "uploader": "The shop",
    "platform": {"relationship": "deny", "values": ["tv", "web"]},
    "live": False,
}
NEWS = {
    "title": "Oak & ash <prices> fall",
    "publication_date": datetime(2025, 3, 9, 7, tzinfo=UTC),
    "publication_name": "The Daily",
    "publication_language": "en",
}
FULL = {
    "loc": PAGE,
    "lastmod": datetime(2025, 3, 9, 8, 30, tzinfo=UTC),
    "changefreq": "daily",
    "priority": 0.5,
    "images": [IMAGE],
    "videos": [VIDEO],
    "alternates": [
        {"hreflang": "en", "href": PAGE},
        {"hreflang": "de", "href": "https://shop.test/de/a/"},
    ],
}


def pages(count):
    return [SitemapUrl(loc=f"https://shop.test/{number}/") for number in range(count)]


class Disk(dict):
    """A WritableStorage that remembers the order of writes, and fails while `full`."""

    def __init__(self):
        self.writes = []
        self.full = False

    def write(self, path, data):
        if self.full:
            raise OSError("No space left on device")
        self.writes.append(path)
        self[path] = data


@contextmanager
def refused(code, match=None, **context):
    with pytest.raises(SitemapError, match=match) as caught:
        yield caught
    assert caught.value.code == f"SITEMAP.{code}"
    assert {key: caught.value.context.get(key) for key in context} == context
