"""All that passes from a reader to the writer, and what the writer reports."""

import sys
import traceback
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import chain
from operator import add, sub
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from django.utils import timezone
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ..core.errors import SitemapCode, SitemapError, describe
from ..core.values import SitemapNews
from .queries import fatal_errors

T = TypeVar("T")

PAGES_PER_BATCH = 2000
BYTES_PER_BATCH = 2 * 1024 * 1024
"""A reader ends a batch at about this much XML, or at PAGES_PER_BATCH."""
DETAILS = ("lastmod", "changefreq", "priority")
"""The optional values of a page, in the schema's order."""

MAX_LISTED = 100
"""Problems in a section's report."""
MAX_STORED = 1000
"""Problems kept for each range."""

_LIBRARIES = {*sys.stdlib_module_names, "django", __name__.partition(".")[0]}


def printable(text: str) -> str:
    """Shorten a text to one line, and escape what is not printable."""
    # PostgreSQL cannot store a NUL, and a terminal obeys an escape code.
    if text.isprintable():
        return text[:2100]
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:2100])


Line = Annotated[str, AfterValidator(printable)]


class Problem(BaseModel):
    """What went wrong, in a form that can be stored, sent and printed."""

    model_config = ConfigDict(frozen=True)

    code: str
    reason: Line
    model: str | None = None
    pk: Line | None = None
    url: Line | None = None
    """The page's URL, where there is one."""
    is_left_out: bool = False
    """Whether the whole row is left out, and not just one of its values."""
    file: Line | None = None
    """Where `check_sitemaps` found it: a file, or else a section, a site or an old view."""
    traceback: str = Field(default="", repr=False)
    """For the log. Few of a range's rows have one."""
    error: Any = Field(default=None, exclude=True, repr=False)
    """The exception, while it is in this process, so that Sentry gets the real frames."""

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Describe an exception that fails a section, a site or a build."""
        failure = Failure.of(error)
        if isinstance(error, SitemapError):
            code, reason = error.code, error.message
        else:
            code, reason = SitemapCode.SECTION_FAILED, failure.message
        return cls(code=code.value, reason=reason, traceback=failure.traceback, error=error)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())

    def _compared(self) -> tuple[str | None, ...]:
        return self.code, self.reason, self.model, self.pk, self.url, self.file


class Counts(NamedTuple):
    urls: int = 0
    images: int = 0
    videos: int = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(add, self, other))

    def minus(self, other: "Counts") -> "Counts":
        return Counts(*map(sub, self, other))


NOTHING = Counts()


class RowRef(NamedTuple):
    """How a problem names its row. An item that is no model row has only its text, as `pk`."""

    model: str | None = None
    pk: str | None = None


NO_ROW = RowRef()


@dataclass(frozen=True)
class Failure:
    """Stands where a value would, had the project's code not raised."""

    code: SitemapCode
    reason: str
    place: str = ""
    """The file and line in the project's code, such as "shop/models.py, line 40"."""
    traceback: str = field(default="", compare=False, repr=False)
    row: RowRef = NO_ROW
    url: str | None = None

    @classmethod
    def of(cls, error: Exception) -> Self:
        code = error.code if isinstance(error, SitemapError) else SitemapCode.ROW_FAILED
        reason = describe(error).rstrip(".")
        frames = [
            (
                frame.f_globals.get("__name__", ""),
                frame.f_code.co_filename,
                line,
                frame.f_code.co_name,
            )
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        place, stack = _place_and_stack(tuple(frames))
        return cls(code, reason, place, f"{stack}{printable(reason)}")

    def at(self, row: RowRef, url: str | None = None) -> Self:
        """Return this failure together with the row and the page that it concerns."""
        return replace(self, row=row, url=url or self.url)

    @property
    def message(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason

    def as_error(self) -> SitemapError:
        return SitemapError(self.code, f"{self.message}.", {"traceback": self.traceback})


@lru_cache(maxsize=64)
def _place_and_stack(frames: tuple[tuple[str, str, int, str], ...]) -> tuple[str, str]:
    """Find the innermost line of the project's code, and format the traceback's lines.

    Each frame is a module, a file, a line and a function. Bad rows mostly fail at the same line,
    so the cache formats only the first few.
    """
    place = ""
    callers = [frame for frame in frames if frame[0].partition(".")[0] not in _LIBRARIES]
    # An installed package is named only if it was not called from the project.
    if callers := [frame for frame in callers if "-packages" not in frame[1]] or callers:
        module, file, line, _ = callers[-1]
        depth = module.count(".") + 1 + file.endswith("__init__.py")
        place = f"{'/'.join(PurePath(file).parts[-depth:])}, line {line}"
    lines = traceback.format_list([(file, line, name, None) for _, file, line, name in frames])
    return place, "".join(["Traceback (most recent call last):\n", *lines])


def guarded(call: Callable[..., T], *arguments: object) -> T | Failure:
    """Call the project's code, and return what it raises as a Failure, which costs only one row."""
    try:
        return call(*arguments)
    except fatal_errors():
        raise
    except Exception as error:
        return Failure.of(error)


Location = str | Failure
"""An absolute URL that is not yet checked or encoded."""


@dataclass(frozen=True)
class Story:
    """A news story from a template, with the checked texts of its optional elements."""

    news: SitemapNews
    details: Mapping[str, str]


@dataclass(frozen=True)
class Same:
    """One value for every page."""

    value: object


class RoutedUrls(list[Location]):
    """URLs that were made from a route, so that the writer need only check their length.

    All but those at the positions in `others` are `origin`, a slash and percent-encoded text.
    """

    origin: str
    others: list[int]


@dataclass(frozen=True)
class TimeTexts:
    """Times as the database prints them."""

    texts: Sequence[str | None]
    zone: tzinfo
    """The zone of a time that is printed without one."""


Detail = Sequence[object] | Same | TimeTexts


@dataclass(frozen=True)
class Table:
    """Dicts that have the same keys, held as a column for each key."""

    columns: Mapping[str, Sequence[Any]]

    def row(self, at: int) -> dict[str, object]:
        return {name: column[at] for name, column in self.columns.items()}


@dataclass(frozen=True)
class Tags:
    """What one source gives for one extension: images, say, or each page's hreflang links."""

    extension: str
    pages: Sequence[int]
    """For each value, the position of its page in the batch. They ascend."""
    values: Sequence[object] | Table
    are_attached: bool = False
    """Whether an editor gave them, so that they replace the section's own at the same URL."""

    @classmethod
    def by_page(cls, extension: str, values: Sequence[Sequence[Any]]) -> Self:
        """Take a list of values for each page."""
        pages = [page for page, own in enumerate(values) for _ in own]
        return cls(extension, pages, list(chain.from_iterable(values)))

    def part(self, start: int, stop: int) -> "Tags":
        kept = slice(bisect_left(self.pages, start), bisect_left(self.pages, stop))
        pages = [page - start for page in self.pages[kept]]
        if isinstance(self.values, Table):
            columns = {name: column[kept] for name, column in self.values.columns.items()}
            return replace(self, pages=pages, values=Table(columns))
        return replace(self, pages=pages, values=self.values[kept])


@dataclass(frozen=True)
class PageBatch:
    """Pages as columns, unchecked. A row gives one page for each of its languages."""

    rows: int
    locations: Sequence[Location] = ()
    row_of: Callable[[int], RowRef] = lambda page: RowRef()
    details: Mapping[str, Detail] = field(default_factory=dict)
    tags: Sequence[Tags] = ()
    failures: Sequence[Failure] = ()
    """Of the rows that gave no page at all."""
    flaws: Sequence[Failure] = ()
    """Of the values that were left out before the writer could see them. Their pages stay."""
    foreign: Sequence[str] = ()
    """Each page's elements of other namespaces, as the parser has written them again."""

    @classmethod
    def of_failures(cls, failures: Sequence[Failure]) -> list[Self]:
        """Return a batch of these rows that gave no page, if there are any."""
        return [cls(len(failures), failures=failures)] if failures else []

    def value_of(self, name: str, page: int) -> float | str:
        """Return one of a page's four values, in a form to compare: a timestamp, or else text."""
        column = self.locations if name == "location" else self.details[name]
        if isinstance(column, TimeTexts):
            moment = (text := column.texts[page]) and datetime.fromisoformat(text)
            value: object = moment and moment.replace(tzinfo=moment.tzinfo or column.zone)
        else:
            value = column.value if isinstance(column, Same) else column[page]
        if isinstance(value, datetime):
            return value.replace(tzinfo=value.tzinfo or timezone.get_default_timezone()).timestamp()
        return value.message if isinstance(value, Failure) else str(value)

    def part(self, start: int, stop: int) -> "PageBatch":
        """Take some pages, with their share of the rows. Failures go with the first part."""
        pages = len(self.locations)
        if (start, stop) == (0, pages):
            return self
        return PageBatch(
            rows=self.rows * stop // pages - self.rows * start // pages,
            locations=self.locations[start:stop],
            row_of=lambda page: self.row_of(start + page),
            details={name: _part(each, slice(start, stop)) for name, each in self.details.items()},
            tags=[each.part(start, stop) for each in self.tags],
            failures=() if start else self.failures,
            flaws=() if start else self.flaws,
            foreign=self.foreign[start:stop],
        )


def _part(detail: Detail, kept: slice) -> Detail:
    if isinstance(detail, TimeTexts):
        return replace(detail, texts=detail.texts[kept])
    return detail if isinstance(detail, Same) else detail[kept]
