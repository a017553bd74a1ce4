"""Whether the published shards are still in their storage."""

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
            if reason := _fault(Folder(*place), paths):
                troubles.append(Trouble(gettext("The stored files"), reason))
            if time.monotonic() >= deadline:
                break
        return cls(troubles, sum(map(len, folders.values())))


def _fault(folder: Folder, paths: set[str]) -> str:
    shards = Shard.objects.filter(storage=folder.storage)
    unreadable = _unreadable(shards.filter(path=min(paths)).first())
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


def _unreadable(shard: Shard | None) -> SitemapError | None:
    try:
        if shard:
            xml_of(shard)
    except SitemapError as error:
        return error
    return None
