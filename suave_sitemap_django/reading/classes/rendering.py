"""Makes batches of what a section's template writes for the dicts of get_urls()."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from django.db.models import Model

from ...core.errors import SitemapCode
from ...core.fields import clean_loc
from ...core.rewriting import WholeEntry
from ...pages import (
    DETAILS,
    PAGES_PER_BATCH,
    Failure,
    PageBatch,
    RowFailure,
    RowFlaw,
    RowRef,
    Story,
    Tags,
    guarded,
)
from ..items import name_of
from ..loading import narrow
from ..media.assembly import ItemMedia
from .templates import Output, SectionTemplate
from .urls import Answer, UrlInfo, no_caches

_SMALLER_PAGES = "Lower the section's limit, or set batched = True if it treats every row alone"


def rendered_batches(
    template: SectionTemplate, answer: Answer, media: ItemMedia, model: type[Model] | None
) -> Iterator[PageBatch]:
    return _Rendering(template, answer, model).batches(media)


class _Rendering:
    def __init__(
        self, template: SectionTemplate, answer: Answer, model: type[Model] | None
    ) -> None:
        self._template = template
        self._answer = answer
        self._model = model
        self._urlset = answer.urlset()

    def batches(self, media: ItemMedia) -> Iterator[PageBatch]:
        failures: list[RowFailure] = []
        flaws = []
        output = guarded(self._template.render, self._urlset)
        if isinstance(output, Failure):
            output, failures = self._without_bad_rows()
        failures += [
            RowFailure(name_of(item, self._model), cause) for item, cause in self._answer.lost()
        ]
        for error in output.errors:
            loc = error.context.get("loc", "")
            if (error.code, error.context.get("field")) == (SitemapCode.INVALID_URL, "loc"):
                failure = Failure(error.code, error.context["problem"].rstrip("."))
                failures.append(RowFailure(self._row_at(loc), failure))
            else:
                flaws.append(RowFlaw(self._row_at(loc), error, loc or None))
        yield PageBatch(len(failures), failures=failures, flaws=flaws)
        may_have_media = self._answer.may_have_media(media)
        for start in range(0, len(output.entries), PAGES_PER_BATCH):
            entries = output.entries[start : start + PAGES_PER_BATCH]
            batch = _batch(entries, self._row_at)
            if may_have_media:
                owners = [self._owner_at(entry.url.loc) for entry in entries]
                yield from media.add_to(batch, [o[0] for o in owners], [o[1] for o in owners])
            else:
                yield batch

    def _without_bad_rows(self) -> tuple[Output, list[RowFailure]]:
        """The good rows are rendered together once more, since a template may count them."""
        urlset = self._urlset

        def attempt(positions: slice) -> None:
            self._template.render(urlset[positions])

        with no_caches():
            self._render_or_fail([])
            bad = {
                piece.positions.start: piece.result
                for piece in narrow(attempt, 0, len(urlset))
                if isinstance(piece.result, Failure)
            }
            output = self._render_or_fail([url for at, url in enumerate(urlset) if at not in bad])
        return output, [
            RowFailure(name_of(self._answer.owner(urlset[at])[0], self._model), self._named(cause))
            for at, cause in bad.items()
        ]

    def _render_or_fail(self, urlset: Sequence[UrlInfo]) -> Output:
        """For when no row can be to blame."""
        output = guarded(self._template.render, urlset)
        if isinstance(output, Failure):
            if output.code == SitemapCode.TOO_LARGE:
                output = Failure(output.code, f"{output.reason}. {_SMALLER_PAGES}")
            raise self._named(output).as_error()
        return output

    def _named(self, cause: Failure) -> Failure:
        return replace(cause, reason=f"Template {self._template.name}: {cause.reason}")

    def _row_at(self, loc: str) -> RowRef:
        return name_of(self._owner_at(loc)[0], self._model)

    def _owner_at(self, loc: str) -> tuple[object, str | None]:
        """Nothing for an entry that the template has made up."""
        url = self._by_location.get(loc)
        return self._answer.owner(url) if url else (None, None)

    @cached_property
    def _by_location(self) -> dict[object, UrlInfo]:
        """As it was given, and as it is written."""
        given = [(url.get("location"), url) for url in reversed(self._urlset)]
        return {key: url for text, url in given for key in (text, guarded(clean_loc, text))}


def _batch(entries: Sequence[WholeEntry], row_at: Callable[[str], RowRef]) -> PageBatch:
    urls = [entry.url for entry in entries]

    def tags(extension: str, values_of: Callable[[WholeEntry], Sequence[object]]) -> Tags:
        found = [(page, value) for page, entry in enumerate(entries) for value in values_of(entry)]
        return Tags(extension, [page for page, _ in found], [value for _, value in found])

    return PageBatch(
        rows=len(urls),
        locations=[url.loc for url in urls],
        row_of=lambda page: row_at(urls[page].loc),
        details={name: [getattr(url, name) for url in urls] for name in DETAILS},
        tags=[
            tags("alternates", _links),
            tags("images", lambda entry: list(map(vars, entry.url.images))),
            tags("videos", lambda entry: entry.url.videos),
            tags("news", _story),
        ],
        foreign=["".join(entry.foreign) for entry in entries],
    )


def _links(entry: WholeEntry) -> list[dict[str, str]]:
    links = {link.hreflang: link.href for link in entry.url.alternates}
    return [links] if links else []


def _story(entry: WholeEntry) -> list[Story]:
    return [Story(entry.url.news, entry.news_details)] if entry.url.news else []
