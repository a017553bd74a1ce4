"""Checks the pages of one range and writes them, in order, to the library's rollover."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..coercion import in_project_zone
from ..core import fields, markup
from ..core.errors import SitemapCode, SitemapError
from ..core.rollover import Rollover
from ..core.salvage import with_outcome
from ..core.values import SitemapUrl
from .locations import Locations
from .media_xml import MediaWriter
from .problems import ProblemLog

_KNOWN_KEYS = frozenset({"item", "location", "lastmod", "changefreq", "priority", "alternates"})


def lastmod_xml(value: object) -> str:
    if value is None or value == "":
        return ""
    return f"<lastmod>{fields.clean_moment(in_project_zone(value)).isoformat()}</lastmod>"


def changefreq_xml(value: object) -> str:
    return _hint_xml("changefreq", str(value)) if value else ""


def priority_xml(value: object) -> str:
    return "" if value is None or value == "" else _hint_xml("priority", str(value))


@lru_cache(maxsize=1024)
def _hint_xml(name: str, text: str) -> str:
    if name == "priority":
        return markup.element(name, fields.clean_decimal(text, 1.0))
    return markup.element(name, fields.clean_change_freq(text.lower()))


DETAILS: dict[str, Callable[[object], str]] = {
    "lastmod": lastmod_xml,
    "changefreq": changefreq_xml,
    "priority": priority_xml,
}
"""The optional values of a page in schema order. Each raises ValueError for a bad one."""


class Entries:
    def __init__(
        self, rollover: Rollover, locations: Locations, origin: str, problems: ProblemLog
    ) -> None:
        self.problems = problems
        self.bad_rows = 0
        self._rollover = rollover
        self._locations = locations
        self._media = MediaWriter(origin, problems.report)
        self._seen: set[str] = set()
        self._unknown_keys: set[str] = set()

    def add(
        self,
        row: object,
        page: Mapping[str, Any],
        images: Sequence[object] = (),
        videos: Sequence[object] = (),
    ) -> None:
        """`page` is as get_urls() gives it. A location may be the exception that it raised."""
        if not page.keys() <= _KNOWN_KEYS:
            self._note_unknown_keys(page)
        self.problems.row = row
        try:
            loc = self._locations.page_url(page.get("location"))
        except SitemapError as error:
            self._leave_out(error)
            return
        if loc is None or loc in self._seen:
            return
        details = ""
        for name, write in DETAILS.items():
            try:
                details += write(page.get(name))
            except ValueError as error:
                invalid = SitemapUrl.refusal(name, str(error))
                self.problems.report(with_outcome(invalid, "It is left out."))
        if alternates := page.get("alternates"):
            details += self._locations.links_xml(alternates, self.problems.report)
        if images or videos:
            details += self._media.xml(loc, images, videos)
        self._write(loc, markup.entry_xml(loc, details))

    def takes_unchecked(self, locs: list[Any]) -> bool:
        """Whether `add` would list each of these locations, unchanged."""
        return (
            self._locations.are_final(locs)
            and len(set(locs)) == len(locs)
            and self._seen.isdisjoint(locs)
        )

    def media_xml(
        self, row: object, loc: str, images: Sequence[object], videos: Sequence[object]
    ) -> str:
        self.problems.row = row
        return self._media.xml(loc, images, videos) if images or videos else ""

    def add_unchecked(
        self, rows: Sequence[object], locs: list[str], details: list[markup.Column]
    ) -> None:
        entries = markup.entries_xml(locs, details)
        if self._rollover.add_if_all_fit(entries, len(locs)):
            self._seen.update(locs)
            return
        for row, loc, entry in zip(rows, locs, entries.split("\n"), strict=False):
            self.problems.row = row
            self._write(loc, f"{entry}\n")

    def _write(self, loc: str, entry: str) -> None:
        try:
            self._rollover.add(entry)
        except SitemapError as error:
            if error.code != SitemapCode.TOO_LARGE:
                raise
            self._leave_out(error)
        else:
            self._seen.add(loc)

    def _leave_out(self, error: SitemapError) -> None:
        self.bad_rows += 1
        self.problems.report(with_outcome(error, "The row is left out."))

    def _note_unknown_keys(self, page: Mapping[str, Any]) -> None:
        if new := set(map(str, page.keys() - _KNOWN_KEYS)) - self._unknown_keys:
            self._unknown_keys |= new
            message = (
                f"get_urls() gives keys that are not written: {', '.join(sorted(new))}. "
                "Templates are not used; give images and videos through images() and videos()."
            )
            self.problems.row = None
            self.problems.report(SitemapError(SitemapCode.UNKNOWN_KEYS, message))
