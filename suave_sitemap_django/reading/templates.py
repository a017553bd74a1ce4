"""Finds a section's template, renders it as Django's view would, and makes batches of its XML."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from django.contrib import sitemaps as django_sitemaps
from django.template import TemplateDoesNotExist, loader
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from ..common.pages import (
    DETAILS,
    PAGES_PER_BATCH,
    Failure,
    PageBatch,
    RowRef,
    Story,
    Tags,
    guarded,
)
from ..conf.settings import Site
from ..core.errors import SitemapCode, SitemapError
from ..core.fields import clean_loc, clean_text
from ..core.markup import URLSET_END, URLSET_START
from ..core.rewriting import WholeEntry, iter_whole_entries
from .answers import Answer, UrlInfo, no_caches
from .declarations import QuerySetSitemap
from .description import SiteRequest
from .media.section import SectionMedia
from .rows import narrow

DEFAULT_NAME = "sitemap.xml"
_DJANGOS_OWN = Path(django_sitemaps.__file__).parent / "templates" / DEFAULT_NAME

_TAG = re.compile(r"\{[%{].*?[%}]\}", re.DOTALL)
_PLAIN_LOOP = re.compile(r"\{%-?\s*for\s+\w+\s+in\s+urlset\s*-?%\}")
_ELEMENT = re.compile(r"<\w")
_URLSET = re.compile(r"\burlset\b")
_HIDES_SOURCE = re.compile(r"\b(include|extends|load|import)\b")
# Of Django's language and of Jinja2's: what remembers earlier rows, or hides part of the source.
_MAY_SEE_OTHER_ROWS = re.compile(
    r"\b(urlset|forloop|loop|ifchanged|cycle|cycler|namespace|cache|include|extends|import)\b"
)
_SMALLER_PAGES = "Lower the section's limit, or set batched = True if it treats every row alone"


def template_of(sitemap: object, site: Site) -> Any:
    """Find the template that a section names, or else the project's sitemap.xml, if any."""
    if hasattr(sitemap, "template_name"):
        names = sitemap.template_name
        if not names:
            return None
        choices = names if isinstance(names, list | tuple) else [names]
        template: Any = loader.select_template(choices)
        return None if _is_djangos_own(template.origin.name) else template
    override = None if isinstance(sitemap, QuerySetSitemap) else projects_override()
    return None if override is None or is_written_by_hand(override, site) else override


def projects_override() -> Any:
    """Return the project's own sitemap.xml, or None."""
    try:
        template: Any = loader.get_template(DEFAULT_NAME)
    except TemplateDoesNotExist:
        return None
    return None if _is_djangos_own(template.origin.name) else template


def is_written_by_hand(template: Any, site: Site) -> bool:
    """Tell whether it never looks at `urlset`, as a list for a TemplateView does not."""
    tags = _tags_in(template)
    if any(map(_URLSET.search, tags)):
        return False
    if not any(map(_HIDES_SOURCE.search, tags)):
        return True
    was_read = False

    def urlset() -> list[UrlInfo]:
        nonlocal was_read
        was_read = True
        return []

    output = guarded(template.render, {"urlset": SimpleLazyObject(urlset)}, SiteRequest(site))
    return not (was_read or isinstance(output, Failure))


@lru_cache(maxsize=64)
def _is_djangos_own(path: str) -> bool:
    return Path(path).resolve() == _DJANGOS_OWN.resolve()


def _tags_in(template: Any) -> list[str]:
    source = getattr(template.template, "source", None)
    if source is None:  # Jinja2 keeps none
        jinja = template.backend.env
        source = jinja.loader.get_source(jinja, template.template.name)[0]
    return _TAG.findall(source)


class Output:
    """The entries that a template gave, and what was wrong with them."""

    def __init__(self, xml: str, origin: str) -> None:
        self.errors: list[SitemapError] = []
        zone = timezone.get_default_timezone()
        self.entries: list[WholeEntry] = list(
            iter_whole_entries(clean_text(xml), self.errors.append, zone, origin)
        )


class SectionTemplate:
    def __init__(self, template: Any, site: Site) -> None:
        self._template = template
        self._site = site
        self.name = str(template.origin.template_name)

    def render(self, urlset: Sequence[UrlInfo]) -> Output:
        """Render and parse. Raise what the template does, or SitemapError for malformed XML."""
        xml = self._template.render({"urlset": list(urlset)}, SiteRequest(self._site))
        if not (urlset or _ELEMENT.search(xml)):  # all of it stands inside {% if urlset %}
            xml = URLSET_START + URLSET_END
        return Output(xml, self._site.base_url)

    def treats_rows_alone(self) -> bool:
        """Tell whether it is one plain loop, so that any batch of rows may stand for a page."""
        tags = _tags_in(self._template)
        others = [tag for tag in tags if not _PLAIN_LOOP.fullmatch(tag)]
        if len(others) == len(tags) or any(map(_MAY_SEE_OTHER_ROWS.search, others)):
            return False
        fixed = guarded(self.render, [])  # every batch would repeat them
        return not (isinstance(fixed, Failure) or fixed.entries)


def rendered_batches(
    template: SectionTemplate, answer: Answer, media: SectionMedia
) -> Iterator[PageBatch]:
    return _Rendering(template, answer).batches(media)


class _Rendering:
    def __init__(self, template: SectionTemplate, answer: Answer) -> None:
        self._template = template
        self._answer = answer
        self._urlset = answer.urlset()

    def batches(self, media: SectionMedia) -> Iterator[PageBatch]:
        failures: list[Failure] = []
        flaws = []
        output = guarded(self._template.render, self._urlset)
        if isinstance(output, Failure):
            output, failures = self._without_bad_rows()
        failures += [cause.at(self._answer.name_of(item)) for item, cause in self._answer.lost()]
        for error in output.errors:
            loc = error.context.get("loc", "")
            if (error.code, error.context.get("field")) == (SitemapCode.INVALID_URL, "loc"):
                failure = Failure(error.code, error.context["problem"].rstrip("."))
                failures.append(failure.at(self._row_at(loc)))
            else:
                flaw = Failure(error.code, error.message.removesuffix("."))
                flaws.append(flaw.at(self._row_at(loc), loc or None))
        yield PageBatch(len(failures), failures=failures, flaws=flaws)
        for start in range(0, len(output.entries), PAGES_PER_BATCH):
            entries = output.entries[start : start + PAGES_PER_BATCH]
            urls = [self._by_location.get(entry.url.loc) for entry in entries]
            yield from self._answer.with_media(media, _batch(entries, self._row_at), urls)

    def _without_bad_rows(self) -> tuple[Output, list[Failure]]:
        """Find the bad rows, and render the others together, since a template may count them."""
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
            self._named(cause).at(self._row_of(urlset[at])) for at, cause in bad.items()
        ]

    def _render_or_fail(self, urlset: Sequence[UrlInfo]) -> Output:
        """Render, and fail the section if that raises: no row can be to blame."""
        output = guarded(self._template.render, urlset)
        if isinstance(output, Failure):
            if output.code == SitemapCode.TOO_LARGE:
                output = Failure(output.code, f"{output.reason}. {_SMALLER_PAGES}")
            raise self._named(output).as_error()
        return output

    def _named(self, cause: Failure) -> Failure:
        return replace(cause, reason=f"Template {self._template.name}: {cause.reason}")

    def _row_at(self, loc: str) -> RowRef:
        return self._row_of(self._by_location.get(loc))

    def _row_of(self, url: UrlInfo | None) -> RowRef:
        """Name the row of a dict. An entry that the template has made up has neither."""
        return self._answer.name_of(self._answer.owner(url)[0] if url else None)

    @cached_property
    def _by_location(self) -> dict[object, UrlInfo]:
        """Each dict by its location, both as it was given and as it is written."""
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
