"""Finds a section's template, renders it as Django's view would, and makes batches of its XML."""

import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from django.contrib import sitemaps as django_sitemaps
from django.template import TemplateDoesNotExist, loader
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from ..common.coercion import in_project_zone
from ..common.pages import DETAILS, PAGES_PER_BATCH, Failure, PageBatch, Story, Tags, guarded
from ..conf.settings import Site
from ..core import cleaning
from ..core.addresses import is_path
from ..core.errors import SitemapCode, SitemapError
from ..core.markup import URLSET_END, URLSET_START
from ..core.protocol import MAX_MEDIA_PER_URL
from ..core.rewriting import iter_whole_entries
from ..core.scanning import MAX_TAG_BYTES
from .answers import Answer, UrlInfo, has_lost_its_location, mended, no_caches
from .declarations import QuerySetSitemap
from .media import SectionMedia
from .routes import from_get_urls
from .rows import narrow
from .sections import request_for

Output = tuple[PageBatch, list[SitemapError]]
"""The entries that a template gave, and what was wrong with them."""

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
_TEXT = r"(?:[^<>&\r]++|&(?:amp|lt|gt|quot|#x27|#39);)*+"
_PAGE_VALUE = rf"<(loc|lastmod|changefreq|priority)>{_TEXT}</\1>"
_IMAGE = rf"<image:image>(?:\s*+<image:(loc|title|caption)>{_TEXT}</image:\2>)+\s*+</image:image>"
_PLAIN_ENTRIES = re.compile(rf"(?:\s*+<url>(?:\s*+(?:{_PAGE_VALUE}|{_IMAGE}))+\s*+</url>)+", re.A)
_ELEMENT_AND_TEXT = re.compile(r"<([\w:]+)>([^<]*)")
_PROBE_IMAGE = "<image:image><image:loc>/a</image:loc></image:image>"
_CLEANERS: dict[str, Callable[[str], object]] = {
    "lastmod": lambda text: cleaning.clean_moment(in_project_zone(cleaning.parse_moment(text))),
    "changefreq": cleaning.clean_change_freq,
    "priority": lambda text: cleaning.clean_decimal(text, 1.0),
    "title": str,
    "caption": str,
}
_SMALLER_PAGES = "Lower the section's limit, or set batched = True if it treats every row alone"


def template_of(sitemap: object, site: Site) -> "SectionTemplate | None":
    """Find the template that a section names, or else the project's sitemap.xml, if any."""
    if hasattr(sitemap, "template_name"):
        names = sitemap.template_name
        if not names:
            return None
        choices = names if isinstance(names, list | tuple) else [names]
        template: Any = loader.select_template(choices)
        return None if _is_djangos_own(template.origin.name) else SectionTemplate(template, site)
    override = None if isinstance(sitemap, QuerySetSitemap) else projects_override()
    if override is None or is_written_by_hand(override, site):
        return None
    return SectionTemplate(override, site)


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

    output = guarded(template.render, {"urlset": SimpleLazyObject(urlset)}, request_for(site))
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


class SectionTemplate:
    def __init__(self, template: Any, site: Site) -> None:
        self._template = template
        self._site = site

    def treats_rows_alone(self) -> bool:
        """Tell whether it is one plain loop, so that any batch of rows may stand for a page."""
        tags = _tags_in(self._template)
        others = [tag for tag in tags if not _PLAIN_LOOP.fullmatch(tag)]
        if len(others) == len(tags) or any(map(_MAY_SEE_OTHER_ROWS.search, others)):
            return False
        fixed = guarded(self._render, [])  # every batch would repeat them
        return not (isinstance(fixed, Failure) or fixed[0].locations)

    def batches(self, answer: Answer, media: SectionMedia) -> Iterator[PageBatch]:
        urlset: dict[int, UrlInfo] = {}
        failures: list[Failure] = []
        for at, url in enumerate(answer.urls):
            if has_lost_its_location(url):
                lost: Any = from_get_urls(url["location"])
                failures.append(lost.at(answer.row_of(at)))
            else:
                urlset[at] = mended(url)
        output = guarded(self._render, list(urlset.values()))
        if isinstance(output, Failure):
            output, bad = self._without_bad_rows(urlset)
            for at, cause in bad.items():
                location = urlset[at].get("location")
                failures.append(self._named(cause).at(answer.row_of(at), location))
        batch, errors = output

        given = {url.get("location"): at for at, url in reversed(urlset.items())}
        as_written = cache(
            lambda: {guarded(cleaning.clean_loc, url): at for url, at in given.items()}
        )

        def position_of(loc: Any) -> int | None:
            return given[loc] if loc in given else as_written().get(loc)

        flaws = []
        for error in errors:
            loc = error.context.get("loc", "")
            row = answer.row_of(position_of(loc))
            if (error.code, error.context.get("field")) == (SitemapCode.INVALID_URL, "loc"):
                failures.append(Failure(error.code, error.context["problem"].rstrip(".")).at(row))
            else:
                flaws.append(Failure(error.code, error.message.removesuffix(".")).at(row, loc))
        yield PageBatch(len(failures), failures=failures, flaws=flaws)
        positions = list(map(position_of, batch.locations))
        batch = replace(batch, row_of=lambda page: answer.row_of(positions[page]))
        for start in range(0, len(positions), PAGES_PER_BATCH):
            stop = min(start + PAGES_PER_BATCH, len(positions))
            yield from answer.with_media(media, batch.part(start, stop), positions[start:stop])

    def _render(self, urlset: list[UrlInfo]) -> Output:
        """Render and parse. Raise what the template does, or SitemapError for malformed XML."""
        xml = self._template.render({"urlset": urlset}, request_for(self._site))
        if not (urlset or _ELEMENT.search(xml)):  # all of it stands inside {% if urlset %}
            xml = URLSET_START + URLSET_END
        xml = cleaning.clean_text(xml)
        with suppress(ValueError, SitemapError):
            return _plain_entries(xml, self._site.base_url), []
        return _parsed(xml, self._site.base_url)

    def _without_bad_rows(self, urlset: dict[int, UrlInfo]) -> tuple[Output, dict[int, Failure]]:
        """Find the bad rows, and render the others together, since a template may count them."""
        positions, urls = list(urlset), list(urlset.values())
        with no_caches():
            self._render_or_fail([])
            trials = narrow(lambda some: self._render(urls[some]), 0, len(urls))
            bad = {positions[at]: result for at, result in trials if isinstance(result, Failure)}
            return self._render_or_fail([url for at, url in urlset.items() if at not in bad]), bad

    def _render_or_fail(self, urlset: list[UrlInfo]) -> Output:
        """Render, and fail the section if that raises: no row can be to blame."""
        output = guarded(self._render, urlset)
        if isinstance(output, Failure):
            if output.code == SitemapCode.TOO_LARGE:
                output = Failure(output.code, f"{output.reason}. {_SMALLER_PAGES}")
            raise self._named(output).as_error()
        return output

    def _named(self, cause: Failure) -> Failure:
        name = self._template.origin.template_name
        return replace(cause, reason=f"Template {name}: {cause.reason}")


def _plain_entries(xml: str, origin: str) -> PageBatch:
    """Read pages and images as the parser would, in a fifth of its time.

    Raise for all that it would report, and for anything but the plainest markup.
    """
    start, stop = xml.index("<url>"), xml.rindex("</url>") + len("</url>")
    if len(xml) > MAX_TAG_BYTES or not _PLAIN_ENTRIES.fullmatch(xml, start, stop):
        raise ValueError("not plain")
    image = _PROBE_IMAGE if "<image:image>" in xml else ""
    probe, errors = _parsed(f"{xml[:start]}<url><loc>/a</loc>{image}</url>{xml[stop:]}", origin)
    if errors or probe.locations != [f"{origin}/a"] or any(probe.foreign):
        raise ValueError("the entries stand in an odd place, or their namespaces are others")
    pages: list[dict[str, Any]] = []
    images: list[list[dict[str, Any]]] = []
    for tag, text in _ELEMENT_AND_TEXT.findall(xml, start, stop):
        if tag == "url":
            pages.append({})
            images.append([])
        elif tag == "image:image":
            images[-1].append({})
        else:
            prefix, _, name = tag.rpartition(":")
            values = images[-1][-1] if prefix else pages[-1]
            if name in values:
                raise ValueError("an element is repeated")
            text = (html.unescape(text) if "&" in text else text).strip(" \t\n")
            if name == "loc":
                values[name] = cleaning.clean_loc(origin + text if is_path(text) else text)
            else:
                values[name] = _CLEANERS[name](text) if text else None
    has_locs = all("loc" in each for each in chain(pages, *images))
    if not has_locs or max(map(len, images)) > MAX_MEDIA_PER_URL:
        raise ValueError("a <loc> is missing, or there are too many images")
    details = {name: [page.get(name) for page in pages] for name in DETAILS}
    locations = [page["loc"] for page in pages]
    return PageBatch(len(pages), locations, details=details, tags=[Tags.by_page("images", images)])


def _parsed(xml: str, origin: str) -> Output:
    errors: list[SitemapError] = []
    entries = list(iter_whole_entries(xml, errors.append, timezone.get_default_timezone(), origin))
    urls = [entry.url for entry in entries]
    links = [{link.hreflang: link.href for link in url.alternates} for url in urls]
    stories = [[Story(e.url.news, e.news_details)] if e.url.news else [] for e in entries]
    batch = PageBatch(
        rows=len(urls),
        locations=[url.loc for url in urls],
        details={name: [getattr(url, name) for url in urls] for name in DETAILS},
        tags=[
            Tags.by_page("alternates", [[each] if each else [] for each in links]),
            Tags.by_page("images", [list(map(vars, url.images)) for url in urls]),
            Tags.by_page("videos", [url.videos for url in urls]),
            Tags.by_page("news", stories),
        ],
        foreign=["".join(entry.foreign) for entry in entries],
    )
    return batch, errors
