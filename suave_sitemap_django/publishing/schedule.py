"""Takes a round through its sites, and hands over each as soon as it is built."""

import time
from collections import defaultdict
from collections.abc import Iterator

from django.db import transaction

from ..conf import MAIN_SITE, ConfigurationError, Site, mistake_in
from ..database import forget_queries, reconnecting
from ..live.marks import Unpublished
from ..models import Section, SiteIndex
from ..sites import project, taken_name
from .departures import departures
from .failures import as_problem
from .history import start_of_unfinished_build
from .results import SiteResult
from .scope import Round
from .site import SiteBuild, may_be_marked

_NAMES_PER_QUERY = 900


class Schedule:
    def __init__(self, round: Round) -> None:
        self._round = round
        self._sites = round.scope.sites
        self._indexes: dict[str, SiteIndex] = {}
        self._rows: dict[str, list[Section]] = defaultdict(list)
        self._claimed: dict[str, str] = {}
        self._load()
        self.unpublished: list[Unpublished] = []
        """Where marks have to wait because this process does not know the section."""

    @reconnecting
    def _load(self) -> None:
        """In two queries, however many sites and sections there are."""
        indexes, rows = SiteIndex.objects.all(), Section.objects.defer("last_report").order_by("pk")
        names = self._named_sites()
        if names is not None and len(names) <= _NAMES_PER_QUERY:
            indexes, rows = indexes.filter(name__in=names), rows.filter(site__in=names)
        found = list(rows)
        self._indexes = {index.name: index for index in indexes}
        for row in found:
            self._rows[row.site_id].append(row)

    def _named_sites(self) -> set[str] | None:
        scope, marked = self._round.scope, self._round.marks.sites
        if not scope.is_partial:
            return None if scope.site is None else {scope.site}
        return None if marked is None else marked | {site for site, _ in scope.scan}

    def results(self) -> Iterator[SiteResult]:
        runner = self._round.runner
        running: list[SiteBuild] = []
        for name in self._chosen():
            started = self._start(name)
            if isinstance(started, SiteResult):
                yield started
                continue
            running.append(started)
            runner.collect(wait=False)
            yield from self._finished(running)
            while running and not runner.has_room:
                runner.collect(wait=True)
                yield from self._finished(running)
        while running:
            runner.collect(wait=True)
            yield from self._finished(running)
        if self._round.scope.covers_every_site:
            yield from departures(self._round)

    def _finished(self, running: list[SiteBuild]) -> Iterator[SiteResult]:
        for build in list(running):
            if build.advance():
                running.remove(build)
                self._keep_marks_of(build.unknown_rows)
                yield build.result()
                forget_queries()

    def _chosen(self) -> list[str]:
        scope, named = self._round.scope, self._named_sites()
        names = self._sites.names if named is None else list(filter(self._sites.has, named))
        if scope.sites_may_be_old:
            names = list(filter(self._is_as_published, names))
        if self._round.marks:
            known = set(names)
            for name, rows in self._rows.items():
                if name not in known:
                    self._keep_marks_of(rows)
        if scope.is_partial:
            names = list(filter(self._is_concerned, names))
        return self._slowest_last(names)

    def _slowest_last(self, names: list[str]) -> list[str]:
        """So that a slow site delays only those that are slower. A new one may be the slowest."""
        indexes = sorted(map(self._index_of, names), key=lambda i: (not i.last_built, i.seconds))
        if self._round.scope.reads_all and len(names) > 1:
            # The first site that such a build did not finish may be the one that hangs.
            since = start_of_unfinished_build(before=self._round.token)
            missed = [index for index in indexes if index.last_built < since]
            indexes = [index for index in indexes if index.last_built >= since] + missed[::-1]
        return [index.name for index in indexes]

    def _is_as_published(self, name: str) -> bool:
        """If not, building it could undo a later move, or take a host from its new site."""
        try:
            return self._index_of(name).host == self._sites.get(name).host
        except ConfigurationError:
            return False

    def _is_concerned(self, name: str) -> bool:
        round, rows = self._round, self._rows.get(name, [])
        if any((name, row.name) in round.scope.scan or may_be_marked(round, row) for row in rows):
            return True
        # It may have sections that were never built. A callable's sites are too many to ask.
        is_fixed = project().fixed_sites.has(name)
        return is_fixed and not round.options.is_watching and round.marks.concern(name, "", None)

    def _keep_marks_of(self, rows: list[Section]) -> None:
        """A process with newer settings may have built them."""
        self.unpublished += [
            Unpublished(row.site_id, row.name, row.model_labels)
            for row in rows
            if row.model_labels and not self._round.scope.discovers
        ]

    def _index_of(self, name: str) -> SiteIndex:
        return self._indexes.get(name) or SiteIndex(name=name)

    @reconnecting
    def _adopt_other_spelling(self, name: str) -> None:
        """MySQL takes a name whose case has changed for the old one, so the rows move to it."""
        index = SiteIndex.objects.filter(name=name)
        if name in self._indexes or self._round.options.dry_run or not index.exists():
            return
        rows = Section.objects.filter(site=name)
        with transaction.atomic(index.db):
            index.update(name=name)
            rows.update(site=name)
        self._indexes[name], self._rows[name] = index.get(), list(rows.order_by("pk"))

    def _start(self, name: str) -> SiteBuild | SiteResult:
        site, started = None, time.perf_counter()
        try:
            site = self._claim_host(self._sites.get(self._claim_name(name)))
            self._adopt_other_spelling(name)
            return SiteBuild(self._round, site, self._index_of(name), self._rows[name])
        except Exception as error:
            if isinstance(error, ConfigurationError) and self._sites.names == [MAIN_SITE]:
                raise
            failure = as_problem(error, name, "")
            seconds = time.perf_counter() - started
            return SiteResult(SiteIndex(name=name), site, failure=failure, seconds=seconds)

    @reconnecting
    def _claim_name(self, name: str) -> str:
        """Of two names that differ only by case, the one that is published keeps it."""
        if len(spellings := self._sites.spellings_of(name)) > 1:
            published = SiteIndex.objects.filter(name__in=spellings).exclude(host="")
            holders = set(published.values_list("name", flat=True))
            if name != next((each for each in spellings if each in holders), spellings[0]):
                raise taken_name(name)
        return name

    @reconnecting
    def _claim_host(self, site: Site) -> Site:
        """Of two entries of a callable with one host, the one that has it published keeps it."""
        if project().sites_callable and site.name != MAIN_SITE:
            holders = SiteIndex.objects.filter(host=site.host).values_list("name", flat=True)
            rivals = [name for name in holders if self._still_has(name, site.host)]
            owner = self._claimed.setdefault(site.host, rivals[0] if rivals else site.name)
            if owner != site.name:
                message = f"SITES[{site.name!r}] repeats {site.host}, the host of {owner!r}."
                raise ConfigurationError(mistake_in("SITES", message))
        return site

    def _still_has(self, name: str, host: str) -> bool:
        try:
            return self._sites.has(name) and self._sites.get(name).host == host
        except ConfigurationError:
            return True  # it is served as before until its entry is mended
