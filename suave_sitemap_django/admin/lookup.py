"""Whether a URL is listed. It searches the shards themselves, so a build keeps no index for it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

from django.http import HttpRequest
from django.urls import get_script_prefix, resolve
from django.utils import translation
from django.utils.translation import gettext

from ..conf import MAIN_SITE
from ..context import urls_of
from ..core import SitemapError
from ..models import KeyRange, Mark, SiteIndex
from ..pages import Failure, guarded
from ..published import PublishedSite
from ..shard_file import ShardFile
from ..sites import project
from .entries import Entry, Place
from .problems import Stored, problems_where
from .sections import Trouble, live_sections, section_troubles, site_of_request, site_troubles
from .shard_files import is_missing, xml_of_each
from .spellings import Pasted

_MOST_SHOWN = 10


class Lookup:
    def __init__(self, request: HttpRequest, text: str) -> None:
        """Raises ValueError if the text is no URL."""
        main = project().fixed_sites.get(MAIN_SITE)
        home = site_of_request(request) or PublishedSite.of(main)
        self._pasted = pasted = Pasted.parse(text, home.site.base_url)
        self.published = PublishedSite.at(pasted.hosts) or home
        self.unreadable = ""
        found = list(self._search())
        exact = [entry for entry in found if pasted.is_exactly(entry.link.url)]
        self.is_listed = bool(exact)
        self.entries = (exact or found)[:_MOST_SHOWN]
        """Those of its near spellings, if it is not listed itself."""

    def _search(self) -> Iterator[Entry]:
        shards = list(self.published.shards())
        for shard, xml in zip(shards, xml_of_each(shards), strict=True):
            if isinstance(xml, SitemapError):
                self.unreadable = xml.message
                if is_missing(xml):
                    continue
                return  # a storage that is down is not asked again
            for position, line in ShardFile(xml).search(self._pasted.pattern):
                yield Entry(line, Place(shard, position))

    @cached_property
    def problems(self) -> list[Stored]:
        """A row that was left out has no URL on record, so it is known by a key in the path."""
        locs = {entry.link.url for entry in self.entries}
        keys = () if locs else self._arguments() or ()

        def concerns_it(problem: Stored) -> bool:
            return problem.get("url") in locs or (not problem.get("url") and problem["pk"] in keys)

        ranges = KeyRange.objects.filter(section__site=self.published.site.name)
        return problems_where(ranges, concerns_it, _MOST_SHOWN)

    def troubles(self) -> list[Trouble]:
        """What keeps the site's new pages from being published."""
        name = self.published.site.name
        sites, sections = SiteIndex.objects.filter(name=name), live_sections().filter(site=name)
        return [*site_troubles(sites), *islice(section_troubles(sections), _MOST_SHOWN)]

    def reasons(self) -> Iterator[str]:
        """Why it may not be listed."""
        site, host = self.published.site, self._pasted.hosts[0]
        if host != site.host:
            words = {"host": host, "own": site.host}
            yield gettext("There is no sitemap for %(host)s. That of %(own)s was searched.") % words
        elif self.published.index is None:
            yield gettext("Nothing has been published for this site yet.")
        elif self.entries:
            return
        elif self._arguments() is None:
            yield gettext("No URL pattern of the site matches this address. Check it for typos.")
        else:
            yield gettext(
                "No section gave this address when it was last built. "
                "The page may be new, unpublished or in no section."
            )
            if Mark.objects.exists():
                yield gettext("It may also be among the changes that are waiting for a build.")

    def _arguments(self) -> set[str] | None:
        """What its view would take from the path; None if it has no view."""
        with urls_of(self.published.site):
            path = "/" + unquote(self._pasted.path).removeprefix(get_script_prefix()).lstrip("/")
            language = translation.get_language_from_path(path) or translation.get_language()
            with translation.override(language):
                match = guarded(resolve, path)  # a converter may raise anything
        if isinstance(match, Failure):
            return None
        return set(map(str, [*match.args, *match.kwargs.values()]))
