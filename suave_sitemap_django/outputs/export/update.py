"""Brings one export up to date. Wherever it stops, the index lists only files that exist."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.db.models import F

from ...core import parse_sitemap_index
from ...core.errors import SitemapError
from ...database import ROWS_PER_QUERY, forget_queries, update_where_in
from ...models import Export, ExportedFile
from ...models.state import database_time
from ...published import INDEX_NAME, SHARD_NAME
from ...publishing.lease import Hold, is_current
from .contents import PlainFile, digest_of
from .folder import PublicFolder

OWNER_NAME = "sitemap-owner.txt"


class LeaseLost(Exception):
    pass


class _Record(NamedTuple):
    pk: int
    digest: str
    expires: float | None


class Update:
    """Only the holder of the lease may run one, so nothing is committed meanwhile."""

    def __init__(self, export: Export, wanted: Mapping[str, PlainFile], hold: Hold) -> None:
        self._export = export
        self._wanted = wanted
        self._hold = hold
        self._folder = PublicFolder(export.storage, export.folder)
        self._files = ExportedFile.objects.filter(export=export)

    def claim(self, installation: str, *, force: bool) -> bool:
        """False if the folder is another's. Else the records say no more than is true of it."""
        ours, owner = f"{installation}\n".encode(), self._folder.read(OWNER_NAME)
        if owner not in (None, ours) and not force:
            return False
        index = self._folder.read(INDEX_NAME)
        recorded = self._files.filter(name=INDEX_NAME).values_list("digest", flat=True).first()
        # The database may have been restored, or the disk may be another one.
        is_as_left = recorded == "" or recorded == (index and digest_of(index))
        if force or owner != ours or not is_as_left:
            self._files.update(digest="")
            if owner and index:
                self._record_new([INDEX_NAME, *_shards_listed_in(index)])
        if owner != ours:
            self._folder.write(OWNER_NAME, ours, cache_seconds=0)
        return True

    def doubt_the_missing(self) -> None:
        records = self._records()
        written = [name for name in self._wanted if name in records and records[name].digest]
        self._change([records[name] for name in self._folder.missing(written)], digest="")

    def write(self) -> None:
        self._record_new(self._wanted)
        records = self._records()
        stale = [name for name, file in self._wanted.items() if records[name].digest != file.digest]
        self._change([records[name] for name in stale], digest="")
        returned = [records[name] for name in self._wanted if records[name].expires is not None]
        self._change(returned, expires=None)
        self._folder.delete_half_written({OWNER_NAME, *records})
        for name in stale:
            file = self._wanted[name]
            data = file.read()
            with self._touching(name):
                self._folder.write(name, data, file.cache_seconds)
                self._change([records[name]], digest=file.digest)

    def delete_the_rest(self, grace_seconds: float) -> None:
        left = {name: each for name, each in self._records().items() if name not in self._wanted}
        if index := left.pop(INDEX_NAME, None):
            self._delete(INDEX_NAME, index)
        now = database_time() if left else 0
        newly = [record for record in left.values() if record.expires is None]
        self._change(newly, expires=now + grace_seconds)
        for name, record in left.items():
            if (record.expires or now + grace_seconds) <= now:
                self._delete(name, record)

    def give_up_the_folder_if_empty(self) -> None:
        if not self._files.exists():
            with self._touching(OWNER_NAME):
                self._folder.delete(OWNER_NAME)
                self._folder.remove_if_empty()
            self._export.delete()

    def _delete(self, name: str, record: _Record) -> None:
        with self._touching(name):
            self._change([record], digest="")
            self._folder.delete(name)
            self._files.filter(pk=record.pk).delete()

    @contextmanager
    def _touching(self, name: str) -> Iterator[None]:
        """A storage cannot refuse a build that has lost the lease, so its file is done again."""
        if not is_current(self._hold.token):
            raise LeaseLost
        yield
        if not is_current(self._hold.token):
            self._record_new([name])
            self._files.filter(name=name).update(digest="")
            Export.objects.filter(pk=self._export.pk).update(backlog=F("backlog") + 1)
            raise LeaseLost
        self._hold.note_progress()
        forget_queries()

    def _records(self) -> dict[str, _Record]:
        rows = self._files.values_list("name", "pk", "digest", "expires")
        return {name: _Record(pk, digest, expires) for name, pk, digest, expires in rows}

    def _record_new(self, names: Collection[str]) -> None:
        new = set(names).difference(self._files.values_list("name", flat=True))
        rows = [ExportedFile(export_id=self._export.pk, name=name) for name in new]
        ExportedFile.objects.bulk_create(rows, ROWS_PER_QUERY)

    def _change(self, records: list[_Record], **values: object) -> None:
        update_where_in(ExportedFile.objects.all(), "pk", [each.pk for each in records], **values)


def _shards_listed_in(index: bytes) -> list[str]:
    with suppress(SitemapError):
        # An entry without a date is one of EXTRA_SITEMAPS.
        names = [each.loc.rpartition("/")[2] for each in parse_sitemap_index(index) if each.lastmod]
        return list(filter(SHARD_NAME.fullmatch, names))
    return []
