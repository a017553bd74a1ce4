"""Whether a URL is listed, and why not. It searches the files, so a build keeps no index for it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from urllib.parse import urlsplit

from django.contrib.admin import AdminSite
from django.http import HttpRequest
from django.utils.translation import gettext

from ..conf.settings import MAIN_SITE
from ..conf.sites import project
from ..core import SitemapError
from ..models import Exclusion, Mark, PageChange, Trouble
from ..published.site import PublishedSite
from ..status.served import Served, is_missing, live_sections
from ..status.wording import HOLDING_EDITS_UP, Notice, notices_of
from ..templatetags.suave_sitemap_admin import when
from .access import site_of_request
from .display import Link
from .entries import Entry, entries_in, read_each, route_of, with_key
from .exclusions import exclusions_of, object_exclusions_at, url_to_leave_out
from .problems import ExplainedProblem, explain_problems, stored_problems
from .spellings import Pasted, below

_MOST_SHOWN = 10
_CHANGES_SHOWN = 50
_KEY = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9]+(?=$|[-.])")
"""A UUID or a number, at the start of a part of a path."""


class Lookup:
    def __init__(self, request: HttpRequest, admin_site: AdminSite, text: str) -> None:
        """Search the sitemap of the URL's site. Raise ValueError if the text is no URL."""
        self._request, self._admin_site = request, admin_site
        home = site_of_request(request) or PublishedSite.of(project().fixed_sites.get(MAIN_SITE))
        self._pasted = pasted = Pasted.parse(text, home.site.base_url)
        self._published = PublishedSite.at(pasted.hosts) or home
        self._site = self._published.site
        self.read_error = ""
        similar, same_object = self._search()
        exact = [entry for entry in similar if pasted.is_exactly(entry.link.url)]
        self.is_listed = bool(exact)
        self.entries = (exact or similar or same_object)[:_MOST_SHOWN]
        """The URL's own entries, or else those of the address under which its page is listed."""

    def _search(self) -> tuple[list[Entry], list[Entry]]:
        """Find the entries of the URL in any spelling, and those with the same key in the path."""
        segments, key, stem = self._pasted.segments, "", b""
        if keys := [(at, m[0]) for at, each in enumerate(segments) if (m := _KEY.match(each))]:
            at, key = keys[0]
            stem = below([*segments[:at], key]) + rb"(?![0-9])[^<]*+"
        similar: list[Entry] = []
        keyed: list[Entry] = []
        for shard, file in read_each(list(self._published.shards())):
            if isinstance(file, SitemapError):
                self.read_error = file.message
                if is_missing(file):
                    continue
                break  # a storage that is down is not asked again
            similar += entries_in(shard, file, self._pasted.pattern)
            if stem and not similar:
                keyed += islice(entries_in(shard, file, stem), _MOST_SHOWN - len(keyed))
        return similar, with_key(keyed, key, self._site) if key else []

    @property
    def verdict(self) -> tuple[str, str]:
        """The answer in a few words, and what it means."""
        if self.is_listed:
            if self.exclusions:
                return gettext("Still listed."), gettext("The next build will take it out.")
            return gettext("Listed."), ""
        if self.entries:
            return gettext("Listed under another address."), self._wrong_host or gettext(
                "Search engines get the address below, and not the one that you entered."
            )
        if self.read_error:
            return gettext("Not found, but not every sitemap file could be read."), gettext(
                "The status page says what to do."
            )
        if self.exclusions:
            return gettext("Left out on purpose."), gettext(
                "It stays out of the sitemap until its exclusion is deleted."
            )
        if self.problems:
            return gettext("Left out because of a problem."), ""
        if self._removal:
            return gettext("Removed on %(time)s.") % {"time": when(self._removal.time)}, gettext(
                "The page was unpublished, deleted or given a new address. It is listed again "
                "if it is published at this address."
            )
        return gettext("Not listed."), " ".join(self._why_unknown())

    @property
    def _wrong_host(self) -> str:
        """A message if the URL's host is not one that the searched sitemap lists."""
        host = self._pasted.hosts[0]
        if host == self._site.host or host in self._site.other_hosts:
            return ""
        words = {"host": host, "own": self._site.host}
        return gettext("There is no sitemap for %(host)s. That of %(own)s was searched.") % words

    def _why_unknown(self) -> Iterator[str]:
        if self._wrong_host:
            yield self._wrong_host
        elif self._published.index is None:
            yield gettext("Nothing has been published for this site yet.")
        elif route_of(self._pasted.url, self._site) is None:
            yield gettext("No page of the site can have this address. Check it for typos.")
        else:
            yield gettext(
                "The sitemap has no record of this address from the last %(days)d days."
            ) % {"days": PageChange.DAYS_KEPT}
            if Mark.objects.exists():
                yield gettext("It may be among the edits that are waiting for a build.")
            yield gettext(
                "Check that the page exists and is published. Its own page in the admin says more."
            )

    @cached_property
    def _urls(self) -> list[str]:
        """The URL as pasted and as the site would list it, and then the URLs that were found."""
        parts = urlsplit(self._pasted.url)
        origin = f"{self._site.protocol}://{self._site.host}"
        paths = [parts.path.rstrip("/") + end for end in ("/", "")]
        queries = [f"?{parts.query}" * bool(parts.query), self._pasted.query_without_tracking]
        own = (origin + path + query for query in queries for path in paths)
        is_own_host = self._site.host in self._pasted.hosts
        found = (entry.link.url for entry in self.entries)
        return list(dict.fromkeys([self._pasted.url, *(own if is_own_host else ()), *found]))

    @cached_property
    def history(self) -> list[tuple[PageChange, Link]]:
        """What the log of changes has on the page, newest first."""
        urls = [each.link.url for each in self.entries] if self.is_listed else self._urls
        rows = PageChange.objects.filter(site=self._site.name, url__in=urls).order_by("-pk")
        # MySQL has ignored case.
        return [(row, Link(row.url)) for row in rows[:_CHANGES_SHOWN] if row.url in urls]

    @property
    def _removal(self) -> PageChange | None:
        last = self.history[0][0] if self.history else None
        return last if last and last.kind == PageChange.Kind.REMOVED else None

    @cached_property
    def successor(self) -> Link | None:
        """The page that came as this one went, if the build moved no other in its section."""
        if self.entries or self.exclusions or not (gone := self._removal):
            return None
        together = PageChange.objects.filter(site=gone.site, section=gone.section, time=gone.time)
        others = list(together.exclude(pk=gone.pk).exclude(kind=PageChange.Kind.MODIFIED)[:2])
        is_a_swap = [each.kind for each in others] == [PageChange.Kind.ADDED]
        return Link(others[0].url) if is_a_swap else None

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        urls = [entry.link.url for entry in self.entries] or self._urls
        return exclusions_of(self._site, urls) + object_exclusions_at(self._site, urls)

    @cached_property
    def problems(self) -> list[ExplainedProblem]:
        urls = {entry.link.url for entry in self.entries}
        found = (
            problem
            for _, problem in stored_problems(live_sections().filter(site=self._site.name))
            if problem.get("url") in (urls or self._urls)
        )
        distinct = {(each["pk"], each["reason"]): each for each in islice(found, _MOST_SHOWN)}
        return explain_problems(self._request, self._admin_site, self._site, distinct.values())

    def troubles(self) -> list[Notice]:
        """Report what keeps the site's edits from being published."""
        rows = Trouble.objects.filter(site=self._site.name, ended=None, code__in=HOLDING_EDITS_UP)
        return notices_of(rows.order_by("pk"), Served())[:_MOST_SHOWN] if rows.exists() else []

    @property
    def leave_out_url(self) -> str:
        if not self.is_listed or self.exclusions:
            return ""
        return url_to_leave_out(self._request, self._admin_site, self.entries[0].link.url)
