"""The tags of an old entry that ours lack. What differs on purpose is not among them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from xml.etree.ElementTree import canonicalize

from django.conf import settings
from django.utils import timezone

from ...coercion import URL_FIELDS, is_signed, latest_lastmod
from ...conf import Site
from ...core import SitemapUrl
from ...core.errors import excerpt
from ...core.rewriting import WholeEntry
from ...pages import DETAILS
from ..addresses import address_of

Fields = Mapping[str, object]
_EPOCH = date(1970, 1, 1)


class Tags:
    def __init__(self, site: Site, old_domain: str) -> None:
        self._host = site.host
        self._old_origin = re.compile(
            rf"https?://(?:{re.escape(old_domain)}|{re.escape(site.domain)})(?![\w.:-])", re.I
        )

    def address(self, url: str) -> str:
        """The host and the scheme are ours to choose."""
        return address_of(self._on_our_host(url))

    def _on_our_host(self, text: str) -> str:
        return self._old_origin.sub(f"https://{self._host}", text)

    def lost(self, old: Sequence[WholeEntry], ours: Sequence[WholeEntry]) -> list[str]:
        """Each side may list the URL more than once."""
        lost = list(_lost_details([each.url for each in old], [each.url for each in ours]))
        for entry in old:
            lost += self._lost_links(entry.url, [each.url for each in ours])
            lost += self._lost_values(entry, ours)
            lost += self._lost_foreign(entry, ours)
        return list(dict.fromkeys(lost))

    def _lost_links(self, old: SitemapUrl, ours: Sequence[SitemapUrl]) -> Iterator[str]:
        own = {(link.hreflang, self.address(link.href)) for url in ours for link in url.alternates}
        # Django resolves a lazy location in one language for all.
        is_lazy = {link.href for link in old.alternates if link.hreflang != "x-default"} == {
            old.loc
        }
        # For x-default it cuts out the default language, wherever in the path that stands.
        cut = {href.replace(f"/{settings.LANGUAGE_CODE}/", "/", 1) for _, href in own}
        for link in old.alternates:
            href = self.address(link.href)
            is_mended = is_lazy or (link.hreflang == "x-default" and href in cut)
            has_language = any(hreflang == link.hreflang for hreflang, _ in own)
            if (link.hreflang, href) not in own and not (is_mended and has_language):
                yield f"the hreflang link for {link.hreflang} to {link.href}"

    def _lost_values(self, old: WholeEntry, ours: Sequence[WholeEntry]) -> Iterator[str]:
        own: dict[object, list[Fields]] = {}
        for entry in ours:
            for noun, url, fields in self._values(entry):
                own.setdefault((noun, url and self.address(url)), []).append(fields)
        for noun, url, fields in self._values(old):
            # A signature grants access, so it stays out of the report.
            name = f"the {noun} {url.partition('?')[0] if is_signed(url) else url}".rstrip()
            candidates = own.get((noun, url and self.address(url)))
            if not candidates:
                yield name
            elif missing := min((_missing(fields, each) for each in candidates), key=len):
                yield f"the {' and '.join(missing)} of {name}"

    def _values(self, entry: WholeEntry) -> Iterator[tuple[str, str, Fields]]:
        """The noun, the URL and the fields of each image, video and story."""
        url = entry.url
        for image in url.images:
            yield image.noun, image.loc, self._comparable(vars(image))
        for video in url.videos:
            location = video.content_loc or video.player_loc or ""
            yield video.noun, location, self._comparable(vars(video))
        if url.news:
            yield url.news.noun, "", {**vars(url.news), **entry.news_details}

    def _comparable(self, fields: Fields) -> Fields:
        return {
            name: self.address(str(value)) if value and name in URL_FIELDS else value
            for name, value in fields.items()
        }

    def _lost_foreign(self, old: WholeEntry, ours: Sequence[WholeEntry]) -> Iterator[str]:
        def form(xml: str) -> str:
            return canonicalize(self._on_our_host(xml), strip_text=True, rewrite_prefixes=True)

        own = {form(xml) for entry in ours for xml in entry.foreign}
        for xml in old.foreign:
            if form(xml) not in own:
                yield "the element " + excerpt(re.sub(' xmlns:[^=]*="[^"]*"', "", xml))


def _lost_details(old: Sequence[SitemapUrl], ours: Sequence[SitemapUrl]) -> Iterator[str]:
    """A URL that an old file repeats is listed once, with the details of any one of them."""
    for name in DETAILS:
        given, own = ([getattr(url, name) for url in side] for side in (old, ours))
        if not any(
            _is_implausible(value) or _agree(value, each) for value in given for each in own
        ):
            instead = next((f" (ours is {each})" for each in own if each is not None), "")
            yield f"the {name} {given[0]}{instead}"


def _missing(old: Fields, own: Fields) -> list[str]:
    return [name for name, value in old.items() if not _agree(value, own.get(name))]


def _agree(old: object, own: object) -> bool:
    if type(old) is date and isinstance(own, datetime):  # Django cuts a time to its date
        with suppress(OverflowError):
            return old in (own.date(), own.astimezone(timezone.get_default_timezone()).date())
    if isinstance(old, list) and isinstance(own, list):
        return set(old) <= set(own)
    return old is None or old == own


def _is_implausible(value: object) -> bool:
    day = value.date() if isinstance(value, datetime) else value
    return isinstance(day, date) and not _EPOCH <= day <= latest_lastmod()
