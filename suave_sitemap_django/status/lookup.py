"""A page's story: whether its URL is listed, and what is on record about it.

It searches the files, so a build keeps no index for it. It never guesses a cause.
"""

import html
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlsplit

from django.utils.translation import gettext

from ..building.excluded import Exclusions
from ..conf.settings import MAIN_SITE, ConfigurationError
from ..conf.sites import project
from ..core.addresses import address_of, host_of, normalize_url
from ..core.markup import escape
from ..models import Exclusion, Mark, PageChange, Trouble
from ..published.site import PublishedSite
from ..templatetags.suave_sitemap_admin import when
from .change_log import reach_of_the_log
from .left_out import exclusions_at
from .searching import Entry, Found, search, shards_of_site
from .section_details import Facts, explain_problems, stored_problems
from .served import Served, live_sections
from .viewer import Link, Viewer
from .wording import HOLDING_EDITS_UP, Notice, notices_of

if TYPE_CHECKING:
    from ..auditing.page_check import PageCheck

_MOST_SHOWN = 10
_CHANGES_SHOWN = 50
_TRACKING = re.compile(r"(utm_\w+|gclid|gbraid|wbraid|fbclid|msclkid|srsltid)(=|$)")
_HOST_FIRST = re.compile(r"//|[^/?#]*[.:][^/?#]*/|localhost\b")
_SCHEME = re.compile(r"[a-z]+://", re.IGNORECASE)


def look_up(text: str, viewer: Viewer, *, check: bool = False) -> dict[str, object]:
    """Return what parts/lookup.html shows for the text that someone has entered."""
    text = text.strip()
    if not text:
        return {}
    try:
        lookup = Lookup(text, viewer)
        if check and lookup.can_be_checked:
            lookup.check_the_page()
    except ConfigurationError as error:
        return {"pasted": text, "settings_error": error.message}
    except ValueError:
        return {"pasted": text, "is_no_url": True}
    return {"pasted": text, "lookup": lookup}


class Lookup:
    def __init__(self, text: str, viewer: Viewer) -> None:
        """Search the sitemap of the URL's site. Raise ValueError if the text is no URL."""
        self._viewer = viewer
        home = viewer.own_site or PublishedSite.of(project().fixed_sites.get(MAIN_SITE))
        self._pasted = pasted = Pasted.parse(text, home.site.base_url)
        self._published = PublishedSite.at(pasted.hosts) or home
        self._site = self._published.site
        self._found = found = pasted.find_in(self._published)
        self.read_error = found.error
        self.check: PageCheck | None = None
        exact = [entry for entry in found.listed if pasted.is_exactly(entry.link.url)]
        self.is_listed = bool(exact)
        is_filtered_out = any(map(pasted.is_exactly, found.filtered_out))
        self.entries = (exact if exact or is_filtered_out else found.listed)[:_MOST_SHOWN]
        """The URL's own entries, or else those of the address under which its page is listed."""
        self._urls = self._spellings(self.entries)

    def _spellings(self, entries: list[Entry]) -> list[str]:
        """List the URLs under which the page may be on record."""
        if entries or self._found.filtered_out:
            return [entry.link.url for entry in entries] or self._found.filtered_out
        pasted, parts = self._pasted, urlsplit(self._pasted.url)
        if self._site.host not in pasted.hosts:
            return [pasted.url]
        stem = f"{self._site.protocol}://{self._site.host}{parts.path.rstrip('/')}"
        return [pasted.url, *(stem + end + query for query in pasted.queries for end in ("/", ""))]

    @property
    def can_be_checked(self) -> bool:
        return host_of(self._pasted.url) == self._site.host

    def check_the_page(self) -> None:
        """Request the page as a crawler would, and look up the page that it leads to."""
        from ..auditing.page_check import check_page  # it loads an HTML parser

        self.check = check_page(self._site, self._pasted.url)
        leads_to = self.check.redirect or self.check.canonical
        if self.entries or not leads_to.startswith(("http://", "https://")):
            return
        try:
            target = Pasted(normalize_url(leads_to), has_scheme=True)
        except ValueError:
            return
        found = target.find_in(PublishedSite.at(target.hosts) or self._published).listed
        self.entries = [entry for entry in found if target.is_exactly(entry.link.url)][:_MOST_SHOWN]

    @property
    def verdict(self) -> tuple[str, str]:
        """The answer in a few words, and what it means."""
        if self.is_listed and self.exclusions:
            return gettext("Still listed."), gettext("The next build will take it out.")
        if self.is_listed:
            return gettext("Listed."), ""
        if self.entries:
            return gettext("Listed under another address."), gettext(
                "The sitemap has the address below, and not the one that you entered."
            )
        if self.read_error:
            return gettext("Not found, but not every sitemap file could be read."), gettext(
                "The status page says what to do."
            )
        if self.exclusions:
            return gettext("Left out on purpose."), gettext(
                "It stays out of the sitemap until its exclusion is deleted."
            )
        if self._found.filtered_out:
            return gettext("Not listed yet."), gettext(
                "It is no longer excluded, and returns with the next build."
            )
        if self.problems:
            return gettext("Left out because of a problem."), ""
        if self.history and (last := self.history[0][0]).kind == PageChange.Kind.REMOVED:
            words = {"section": last.section, "time": when(last.time)}
            meaning = gettext("It was removed from the section %(section)s on %(time)s.") % words
        elif {self._site.host, *self._site.other_hosts}.isdisjoint(self._pasted.hosts):
            meaning = gettext("There is no sitemap for %(host)s. Try the path alone.")
            meaning %= {"host": self._pasted.hosts[0]}
        elif self._published.index is None:
            meaning = gettext("Nothing has been published for this site yet.")
        else:
            meaning = gettext("No reason is on record.")
        return gettext("Not listed."), meaning

    @property
    def do_edits_wait(self) -> bool:
        return Mark.objects.filter(site__in=["", self._site.name]).exists()

    @cached_property
    def history(self) -> list[tuple[PageChange, Link]]:
        """What the log of changes has on the page, newest first."""
        rows = PageChange.objects.filter(site=self._site.name, url__in=self._urls).order_by("-pk")
        # MySQL has ignored case.
        return [(row, Link(row.url)) for row in rows[:_CHANGES_SHOWN] if row.url in self._urls]

    @property
    def reach_of_the_log(self) -> str:
        return reach_of_the_log(self._site.name)

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        return exclusions_at(self._site, self._urls, Exclusions())

    @cached_property
    def problems(self) -> list[Facts]:
        stored = stored_problems(live_sections().filter(site=self._site.name))
        found = (problem for problem in stored if problem.get("url") in self._urls)
        distinct = {(each["pk"], each["reason"]): each for each in islice(found, _MOST_SHOWN)}
        return explain_problems(distinct.values(), self._site, self._viewer)

    @cached_property
    def troubles(self) -> list[Notice]:
        """What keeps the site's edits from being published."""
        rows = Trouble.objects.filter(site=self._site.name, ended=None, code__in=HOLDING_EDITS_UP)
        return notices_of(rows.order_by("pk"), Served())[:_MOST_SHOWN] if rows.exists() else []

    @property
    def pattern_to_leave_out(self) -> str:
        """The pattern for just this page, or "" if there is nothing to leave out."""
        if not self.is_listed or self.exclusions:
            return ""
        return self.entries[0].link.url.replace("*", "%2A")


@dataclass(frozen=True)
class Pasted:
    """A URL as someone has pasted it."""

    url: str
    has_scheme: bool

    @classmethod
    def parse(cls, text: str, base_url: str) -> "Pasted":
        """Read a URL, or a path below `base_url`. Raise ValueError if the text is neither."""
        text = re.sub("</?loc>", "", text).strip().strip('<>"“”')
        text = re.sub("&(amp|apos);", lambda reference: html.unescape(reference[0]), text)
        if _SCHEME.match(text):
            return cls(normalize_url(text), True)
        if _HOST_FIRST.match(text) or _is_a_sites_host(text):
            scheme = base_url.partition("://")[0]
            return cls(normalize_url(f"{scheme}://{text.removeprefix('//')}"), False)
        return cls(normalize_url(f"{base_url}/{text.removeprefix('/')}"), False)

    @property
    def hosts(self) -> list[str]:
        """The URL's host, and then the same with or without "www."."""
        host = host_of(self.url)
        other = host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"
        return [host, other]

    @property
    def queries(self) -> list[str]:
        """The query with its "?", and the same without the parameters that only track visits."""
        query = urlsplit(self.url).query
        kept = "&".join(each for each in query.split("&") if not _TRACKING.match(each))
        return [f"?{each}" if each else "" for each in (query, kept)]

    def is_exactly(self, loc: str) -> bool:
        has_other_scheme = self.has_scheme and urlsplit(loc).scheme != urlsplit(self.url).scheme
        return not has_other_scheme and address_of(loc) == address_of(self.url)

    def find_in(self, published: PublishedSite) -> Found:
        """Search a site's files for the URL, whatever its case, encoding and final slash."""
        parts = urlsplit(self.url)
        path = unquote_to_bytes(parts.path).rstrip(b"/")
        text = path.decode(errors="surrogateescape")
        forms = [*(unicodedata.normalize(form, text) for form in ("NFC", "NFD")), text.lower()]
        loc = rb"https?://(?:%b)(?i:(?:%b)/?(?:%b)(?:%b)?)" % (
            b"|".join(re.escape(host).encode() for host in self.hosts),
            _in_any_spelling([path, *(each.encode(errors="surrogateescape") for each in forms)]),
            _in_any_spelling(list(map(unquote_to_bytes, self.queries))),
            _in_any_spelling([unquote_to_bytes(f"#{parts.fragment}")]),
        )
        return search(shards_of_site(published.site), loc)


def _is_a_sites_host(text: str) -> bool:
    """Tell "shop.example" from "about.html"."""
    try:
        hosts = Pasted(normalize_url(f"https://{text}"), False).hosts
    except ValueError:
        return False
    published = None if text.startswith("/") else PublishedSite.at(hosts)
    return published is not None and published.site.host in hosts


def _in_any_spelling(texts: list[bytes]) -> bytes:
    return b"|".join(b"".join(map(_however_written, text)) for text in dict.fromkeys(texts))


def _however_written(byte: int) -> bytes:
    character = chr(byte)
    if byte >= 0x80:
        return b"%%%02X" % byte
    if character.isalnum():
        return character.encode()
    return b"(?:%b|%%%02X)" % (re.escape(escape(character)).encode(), byte)
