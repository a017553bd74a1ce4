"""Checks the pages of one range and writes them, in order.

The ordinary values of a column are written at once, and the odd ones value by value.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import compress, count

from ..common.pages import DETAILS, MAX_STORED, Failure, Location, PageBatch, Problem, RowRef
from ..core import markup
from ..core.addresses import normalize_url
from ..core.errors import SitemapCode, SitemapError
from ..core.salvage import with_outcome
from .allowed_urls import AllowedUrls
from .details import Report, detail_columns
from .documents import Documents
from .extensions import EXTENSIONS


class ProblemLog:
    def __init__(self, bad_before: Collection[RowRef] = ()) -> None:
        """`bad_before` has the rows that the last reading left out."""
        self.problems: list[Problem] = []
        self.counts: Counter[str] = Counter()
        """By code, also of those that are too many to keep."""
        self.bad_rows = 0
        self.first_new_bad_row: Problem | None = None
        self._bad_before = bad_before
        self._has_traceback = False
        self._latest_row = RowRef()
        self._latest_messages: set[str] = set()

    def report(
        self, row: RowRef, error: SitemapError, url: str | None = None, *, is_left_out: bool = False
    ) -> None:
        """Record a problem, once for a row, however many of its languages repeat it."""
        self.bad_rows += is_left_out
        if row != self._latest_row:
            self._latest_row, self._latest_messages = row, set()
        if error.message in self._latest_messages:
            return
        self._latest_messages.add(error.message)
        self.counts[error.code.value] += 1
        if len(self.problems) == MAX_STORED:
            return
        is_first_new = is_left_out and not self.first_new_bad_row and row not in self._bad_before
        traceback = error.context.get("traceback", "")
        if self._has_traceback and not is_first_new:
            traceback = ""  # a thousand of them would fill the table
        self._has_traceback |= bool(traceback)
        problem = Problem(
            code=error.code.value,
            reason=error.message.encode(errors="backslashreplace").decode(),
            model=row.model,
            pk=row.pk,
            url=url,
            is_left_out=is_left_out,
            traceback=traceback,
        )
        self.problems.append(problem)
        if is_first_new:
            self.first_new_bad_row = problem


class Writer:
    def __init__(self, site: AllowedUrls, documents: Documents, problems: ProblemLog) -> None:
        self._site = site
        self._documents = documents
        self._problems = problems
        self._seen: set[str] = set()
        self._unknown: set[str] = set()

    def write(self, batch: PageBatch) -> None:
        for failed in batch.failures:
            self._leave_out(failed.row, failed.as_error(), failed)
        for flaw in batch.flaws:
            self._problems.report(flaw.row, flaw.as_error(), flaw.url)
        if not batch.locations:
            return
        self._note_unknown_extensions(batch)
        refused: dict[int, SitemapError] = {}
        flaws: dict[int, list[SitemapError]] = defaultdict(list)
        locs = self._locs(batch.locations, refused.__setitem__)
        columns = self._columns(batch, locs, lambda page, error: flaws[page].append(error))
        self._add(locs, columns, refused.__setitem__)
        for page in sorted(refused.keys() | flaws.keys()):
            if page in refused:
                self._leave_out(batch.row_of(page), refused[page], batch.locations[page])
            elif locs[page]:
                for error in flaws[page]:
                    self._problems.report(batch.row_of(page), error, locs[page])

    def _locs(self, locations: Sequence[Location], refuse: Report) -> list[str]:
        """Return the URL of each page, or "" if it is bad, another site's, or listed already."""
        locs, odd = self._site.split_final(locations)
        for page in odd:
            try:
                locs[page] = self._site.page_url(locations[page]) or ""
            except SitemapError as error:
                refuse(page, error)
        distinct = set(locs)
        distinct.discard("")
        listed = len(locs) - sum(not locs[page] for page in odd)
        if len(distinct) == listed and self._seen.isdisjoint(distinct):
            self._seen |= distinct
            return locs
        for page, loc in enumerate(locs):
            if loc in self._seen:
                locs[page] = ""
            elif loc:
                self._seen.add(loc)
        return locs

    def _columns(self, batch: PageBatch, locs: list[str], report: Report) -> list[markup.Column]:
        columns = []
        for name in filter(batch.details.__contains__, DETAILS):
            columns += detail_columns(name, batch.details[name], len(locs), report)
        for name, extension in EXTENSIONS.items():
            if sources := [tags for tags in batch.tags if tags.extension == name and tags.pages]:
                self._documents.extensions.add(name)
                columns += extension.columns(sources, locs, self._site, report)
        return [*columns, batch.foreign] if batch.foreign else columns

    def _add(self, locs: list[str], columns: list[markup.Column], refuse: Report) -> None:
        """Add the entry of each page that has a URL to the documents."""
        listed = locs
        if not all(locs):
            listed = list(filter(None, locs))
            columns = [each if isinstance(each, str) else compress(each, locs) for each in columns]
        entries = markup.entries_xml(listed, columns)
        if not listed or self._documents.add_if_all_fit(listed, entries):
            return
        for page, entry in zip(compress(count(), locs), entries.split("\n")[:-1], strict=True):
            try:
                self._documents.add(locs[page], f"{entry}\n")
            except SitemapError as error:
                if error.code != SitemapCode.TOO_LARGE:
                    raise
                refuse(page, error)

    def _leave_out(self, row: RowRef, error: SitemapError, location: Location) -> None:
        error = with_outcome(error, "The row is left out.")
        self._problems.report(row, error, url_or_none(location), is_left_out=True)

    def _note_unknown_extensions(self, batch: PageBatch) -> None:
        if new := {tags.extension for tags in batch.tags} - EXTENSIONS.keys() - self._unknown:
            self._unknown |= new
            message = (
                f"get_urls() gives keys that are not written: {', '.join(sorted(new))}. "
                f"Beyond Django's own, the keys are {', '.join(EXTENSIONS)}."
            )
            self._problems.report(RowRef(), SitemapError(SitemapCode.UNKNOWN_KEYS, message))


def url_or_none(location: Location) -> str | None:
    """Return the URL of a page, also of one that is left out, if it has a valid one."""
    try:
        return normalize_url(location.url if isinstance(location, Failure) else location)
    except ValueError:
        return None
