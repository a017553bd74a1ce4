"""What every extension does, the loop that writes one for a batch, and hreflang links."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter, sub
from typing import Any, NamedTuple

from ..common.pages import Failure, Location, Table, Tags
from ..core import markup
from ..core.addresses import host_of
from ..core.cleaning import clean_hreflang
from ..core.errors import Reporter, SitemapError
from ..core.protocol import MAX_MEDIA_PER_URL
from ..core.salvage import with_outcome
from ..core.values import Alternate
from .allowed_urls import AllowedUrls, checked
from .details import Report

Element = tuple[str, str]
"""What tells a value from the page's others, and its XML."""

_hreflang = lru_cache(maxsize=1024)(clean_hreflang)


class Elements(NamedTuple):
    """Many elements, held by column."""

    identities: Sequence[str]
    parts: Sequence[markup.Column]
    odd: Collection[int] = ()
    """The positions of the values that must be rendered one by one."""

    def xml(self) -> list[str]:
        return markup.interleave(len(self.identities), *self.parts, "\n").split("\n")[:-1]


class Extension(ABC):
    @abstractmethod
    def render_one(
        self, value: object, page: str, site: AllowedUrls, report: Reporter
    ) -> Element | None:
        """Check and render any value. Return None if it is left out."""

    def render_column(self, table: Table, pages: Sequence[str], site: AllowedUrls) -> Elements:
        """Render the ordinary values at once, as `render_one` would, and name the odd ones."""
        return Elements([""] * len(pages), [], range(len(pages)))

    def within_limit(self, elements: list[str], report: Reporter) -> list[str]:
        return elements

    def columns(
        self, sources: Sequence[Tags], locs: Sequence[str], site: AllowedUrls, report: Report
    ) -> list[markup.Column]:
        """Render each page's XML. A page lists a value once: as attached, or as first given."""
        written = [(each.pages, self._elements(each, locs, site, report)) for each in sources]
        if _none_repeats_or_overflows(written):
            return [part for each in written for part in _by_page(*each, len(locs))]
        cells: list[dict[str, str]] = [{} for _ in locs]
        attached: set[tuple[int, str]] = set()
        for source, (pages, elements) in zip(sources, written, strict=True):
            for page, identity, xml in zip(pages, elements.identities, elements.xml(), strict=True):
                if xml and source.are_attached and (page, identity) not in attached:
                    attached.add((page, identity))
                    cells[page][identity] = xml
                elif xml:
                    cells[page].setdefault(identity, xml)
        kept = [list(cell.values()) for cell in cells]
        for page, own in enumerate(kept):
            if len(own) > MAX_MEDIA_PER_URL:
                kept[page] = self.within_limit(own, partial(report, page))
        return [list(map("".join, kept))]

    def _elements(
        self, source: Tags, locs: Sequence[str], site: AllowedUrls, report: Report
    ) -> Elements:
        values, pages = source.values, [locs[page] for page in source.pages]
        if isinstance(values, Table):
            elements = self.render_column(values, pages, site)
        else:
            elements = self._render_dicts(values, pages, site)
        if not elements.odd:
            return elements
        value_at = values.row if isinstance(values, Table) else values.__getitem__
        identities, xml = list(elements.identities), elements.xml()
        for at in sorted(elements.odd):
            tell = partial(report, source.pages[at])
            element = self.render_one(value_at(at), pages[at], site, tell)
            identities[at], xml[at] = element or ("", "")
        return Elements(identities, [xml])

    def _render_dicts(
        self, values: Sequence[object], pages: Sequence[str], site: AllowedUrls
    ) -> Elements:
        tables = list(_tables(values))
        if len(tables) == 1 and len(tables[0][0]) == len(pages):
            return self.render_column(tables[0][1], pages, site)
        identities, xml, odd = [""] * len(pages), [""] * len(pages), set(range(len(pages)))
        for positions, table in tables:
            some = self.render_column(table, [pages[at] for at in positions], site)
            for at, identity, text in zip(positions, some.identities, some.xml(), strict=True):
                identities[at], xml[at] = identity, text
            odd -= set(positions) - {positions[at] for at in some.odd}
        return Elements(identities, [xml], odd)


def _none_repeats_or_overflows(written: Sequence[tuple[Sequence[int], Elements]]) -> bool:
    if len(written) == 1 and isinstance(written[0][0], range):  # one value a page
        return True
    pages = list(chain.from_iterable(pages for pages, _ in written))
    identities = chain.from_iterable(elements.identities for _, elements in written)
    # Hashes spare a tuple for each value. Should two collide, the slow way is right too.
    distinct = set(map(hash, zip(pages, identities, strict=True)))
    return len(distinct) == len(pages) and max(Counter(pages).values()) <= MAX_MEDIA_PER_URL


def _by_page(pages: Sequence[int], elements: Elements, count: int) -> Sequence[markup.Column]:
    """Join the elements of each of `count` pages. XML holds no line feed, so one parts them."""
    if pages == range(count):
        return elements.parts
    breaks = ["\n" * step for step in map(sub, pages, [0, *pages])]
    xml = markup.interleave(len(pages), breaks, *elements.parts)
    return [xml.split("\n") + [""] * (count - 1 - pages[-1])]


def _tables(values: Sequence[Any]) -> Iterator[tuple[list[int], Table]]:
    """Group the dicts among the values by their keys, and say where each stood."""
    shapes = defaultdict(list)
    for at, value in enumerate(values):
        if type(value) is dict and value:
            shapes[tuple(value)].append(at)
    for names, positions in shapes.items():
        rows = [values[at] for at in positions]
        yield positions, Table({name: list(map(itemgetter(name), rows)) for name in names})


class Links(Extension):
    """A page has one value: the location of each version, by its language."""

    def render_one(
        self, value: Any, page: str, site: AllowedUrls, report: Reporter
    ) -> Element | None:
        if isinstance(value, Failure):
            report(with_outcome(Alternate.refusal("", value.message), "They are left out."))
            return None
        links = []
        for code, location in value.items():
            if (href := _href(location, site, report)) is None:
                continue
            try:
                links.append(markup.link_xml(_hreflang(code), href))
            except ValueError as error:
                report(with_outcome(Alternate.refusal("hreflang", str(error)), "It is left out."))
        return "", "".join(links)

    def render_column(self, table: Table, pages: Sequence[str], site: AllowedUrls) -> Elements:
        parts: list[markup.Column] = []
        odd: set[int] = set()
        for code, hrefs in table.columns.items():
            try:
                start, end = markup.link_xml(_hreflang(code), "\0").split("\0")
            except ValueError:
                return super().render_column(table, pages, site)
            final, others = site.split_final(hrefs)
            odd.update(others)
            parts += [start, markup.escaped_urls(final), end]
        return Elements([""] * len(pages), parts, odd)


def _href(location: Location, site: AllowedUrls, report: Reporter) -> str | None:
    """Check a link's URL. Return None for a version that is left out, which reports itself."""
    is_a_version = site.multilingual and not site.has_own_links  # of one of the section's pages
    try:
        href = checked(location)
    except SitemapError as error:
        if not is_a_version:
            report(with_outcome(error, "This alternate is left out."))
        return None
    return None if is_a_version and not site.is_own_host(host_of(href)) else href
