"""Looks for published shards that are missing from their storage."""

import posixpath
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from django.utils.translation import gettext, ngettext

from ..core import SitemapError
from ..models import Shard
from ..publishing.folder import Folder
from .sections import Trouble
from .shard_files import is_missing, xml_of

SEARCH_SECONDS = 2


@dataclass(frozen=True)
class FileSearch:
    """What a search of the storage found in the time that a page can wait."""

    troubles: list[Trouble]
    unsearched: int
    """The shards that there was no time to look for. Each site may have a folder of its own."""

    @classmethod
    def run(cls) -> Self:
        folders: dict[tuple[str, str], set[str]] = defaultdict(set)
        for storage, path in Shard.objects.values_list("storage", "path"):
            folders[storage, posixpath.dirname(path)].add(path)
        troubles, deadline = [], time.monotonic() + SEARCH_SECONDS
        while folders:
            place, paths = folders.popitem()
            if reason := _describe_trouble(Folder(*place), paths):
                troubles.append(Trouble(gettext("The stored files"), reason))
            if time.monotonic() >= deadline:
                break
        return cls(troubles, sum(map(len, folders.values())))


def _describe_trouble(folder: Folder, paths: set[str]) -> str:
    """Say what is wrong with these files of one folder, or return "" if nothing is."""
    shards = Shard.objects.filter(storage=folder.storage)
    unreadable = _read_error(shards.filter(path=min(paths)).first())
    if unreadable and not is_missing(unreadable):
        return unreadable.message  # a storage that is down is not asked again
    # A web server may be allowed to read files and not to list them.
    with suppress(SitemapError):
        gone = paths - {f"{folder.path}/{name}" for name in folder.names()}
        # Asked again, since a build may have replaced them meanwhile.
        if count := len(gone and gone.intersection(shards.values_list("path", flat=True))):
            return ngettext(
                "%(count)d shard is missing, so crawlers get an error for it. "
                "A full build writes it again.",
                "%(count)d shards are missing, so crawlers get an error for them. "
                "A full build writes them again.",
                count,
            ) % {"count": count}
    return unreadable.message if unreadable else ""


def _read_error(shard: Shard | None) -> SitemapError | None:
    """Read a shard, and return the error if that fails."""
    try:
        if shard:
            xml_of(shard)
    except SitemapError as error:
        return error
    return None
