"""Finds which URLs differ between two sitemaps."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from .values import SitemapUrl, checked_url


@dataclass(frozen=True)
class ChangeDetectionResult:
    added: list[str]
    removed: list[str]
    modified: list[str]


def compute_url_hash(url: SitemapUrl) -> str:
    """Hash a URL with all its metadata, whatever the order of its alternates and tags."""
    data = checked_url(url).model_dump(mode="json")
    if data["news"] is None:  # users store hashes, so a field that is not used must not move them
        del data["news"]
    data["alternates"].sort(key=lambda link: (link["hreflang"], link["href"]))
    for video in data["videos"]:
        video["tags"].sort()
        for rule in filter(None, (video["restriction"], video["platform"])):
            rule["values"].sort()
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def detect_changes(
    prior: Iterable[SitemapUrl], current: Iterable[SitemapUrl]
) -> ChangeDetectionResult:
    before, after = _hashes(prior), _hashes(current)
    return ChangeDetectionResult(
        added=[loc for loc in after if loc not in before],
        removed=[loc for loc in before if loc not in after],
        modified=[loc for loc, digest in after.items() if before.get(loc, digest) != digest],
    )


def _hashes(urls: Iterable[SitemapUrl]) -> dict[str, str]:
    return {url.loc: compute_url_hash(url) for url in map(SitemapUrl.model_validate, urls)}
