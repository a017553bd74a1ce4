"""Makes pages through a section's own get_urls(): of batches of rows, or of Django's real pages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.core.paginator import EmptyPage
from django.utils.functional import Promise

from ..common.pages import PAGES_PER_BATCH, Failure, PageBatch, guarded
from ..common.queries import ROWS_PER_QUERY, batches, fatal_errors
from ..compat.querysets import paging_of
from ..conf.context import django_site
from ..core.protocol import MAX_ENTRIES
from . import cms
from .answers import Answer, UrlInfo, no_caches
from .attributes import FromMethods
from .description import ATTRIBUTES, ROW_METHODS, Description
from .inference.methods import Inference
from .media import KINDS, SectionMedia
from .routes import absolute, as_text, from_get_urls
from .rows import (
    Keys,
    Loaded,
    RowFinder,
    Rows,
    each_inside,
    in_groups,
    items_of,
    keys_of,
    load,
    load_in_pieces,
    narrow,
)
from .sections import limited_to, possible_languages, with_members, with_methods


class LoadedRows(list[Any]):
    """Loaded rows. Wagtail expects a queryset's iterator() of them, and of a slice."""

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return LoadedRows(found) if isinstance(at, slice) else found

    def iterator(self, chunk_size: int | None = None) -> Iterator[Any]:
        return iter(self)


class FromGetUrls:
    """Its methods for batches of rows mean what those of FromMethods do."""

    def __init__(self, section: Description) -> None:
        self.section = section
        self.inference = Inference()
        is_whole = section.needs_real_pages or section.is_news
        self.keys = None if is_whole else keys_of(section.items)
        self._finder = RowFinder(section.items)
        self._media = SectionMedia(section.sitemap, section.items, section.origin, {})

    def select(self, rows: Rows) -> Rows:
        return rows.values_list("pk")

    def of_range(self, keys: Keys, found: Loaded) -> tuple[str, Iterator[PageBatch]]:
        distinct = list(dict.fromkeys(row[0] for row in found.rows))
        return "", self._of_items(distinct, self.section.sitemap)

    def of_all_rows(self) -> Iterator[PageBatch]:
        section = self.section
        if section.needs_real_pages:
            yield from self._of_real_pages(section.new_instance)
            return
        for rows, failures in load_in_pieces(section.items, section.limit, section.i18n):
            yield from PageBatch.of_failures(failures)
            yield from self._of_items(rows, section.sitemap)

    def _of_items(self, rows: Sequence[Any], sitemap: Any) -> Iterator[PageBatch]:
        """Make the pages of these rows; in a section with a key, of the rows with these keys."""
        ask = partial(self._ask, sitemap)
        size = max(1, min(ROWS_PER_QUERY, PAGES_PER_BATCH // self.section.pages_per_row))
        for start in range(0, len(rows), size):
            stop = min(start + size, len(rows))
            for at, answers in narrow(lambda positions: ask(rows[positions]), start, stop):
                if isinstance(answers, Failure):
                    yield from PageBatch.of_failures([self._with_its_row(answers, rows[at])])
                    answers = self._in_the_languages_left(partial(ask, [rows[at]]))
                for answer in answers:
                    yield from self._batches(answer)

    def _with_its_row(self, failure: Failure, row: Any) -> Failure:
        """Name a bad row or its key, and its URL if location() works."""

        def location() -> object:
            item = self.keys.queryset.filter(pk=row)[0] if self.keys else row
            return absolute(self.section.origin, self.section.sitemap.location(item))

        name, url = self._finder.name_of({"pk": row} if self.keys else row), guarded(location)
        return failure.at(name, url if isinstance(url, str) else None)

    def _in_the_languages_left(self, ask: Callable[[set[str]], list[Answer]]) -> list[Answer]:
        """Ask for the versions of a row that do not raise, unless get_urls() is its own."""
        codes = [] if self.section.has_own_listing else possible_languages(self.section.sitemap)
        good = {code for code in codes if not isinstance(guarded(ask, {code}), Failure)}
        answers = guarded(ask, good) if good else []
        return [] if isinstance(answers, Failure) else answers

    def _ask(
        self, sitemap: Any, rows: Sequence[Any], languages: set[str] | None = None
    ) -> list[Answer]:
        # By their keys, not between two: Django counts first, and drops the last row if one comes.
        items = next(in_groups(self.keys.queryset, "pk", rows)) if self.keys else LoadedRows(rows)
        if languages is not None:
            own = sitemap.get_languages_for_item
            sitemap = with_members(
                sitemap, get_languages_for_item=lambda row: [c for c in own(row) if c in languages]
            )
        # Its methods stay with the whole section, since they may rank rows or remember results.
        if not self.section.get_urls_stores:
            names = ROW_METHODS if self.section.has_djangos_pages else KINDS
            sitemap = with_members(sitemap, **{n: getattr(sitemap, n, None) for n in names})
        fresh = partial(limited_to, sitemap, lambda: items, limit=MAX_ENTRIES)
        if self.section.has_djangos_pages:
            loaded = list(items)  # which Django can count without a query
            paging = paging_of(limited_to(sitemap, lambda: loaded))
            fresh = partial(with_members, sitemap, limit=MAX_ENTRIES, **paging)
        return list(self._each_page(fresh, RowFinder(items) if self.keys else self._finder))

    def _of_real_pages(self, new_instance: Callable[[], Any]) -> Iterator[PageBatch]:
        """Read the section just as Django's view does: real pages of its real items."""
        previous = None
        for answer in self._real_answers(lambda: with_methods(new_instance())):
            if isinstance(answer, PageBatch):
                yield answer
                continue
            # Dicts that are made for a template may have no location.
            listing = [url.get("location", url) for url in answer.urls]
            if listing != previous:  # else it ignores the page
                previous = listing
                yield from self._batches(answer)

    def _real_answers(self, fresh: Callable[[], Any]) -> Iterator[Answer | PageBatch]:
        try:
            yield from self._each_page(fresh, self._finder)
        except fatal_errors():
            raise
        except Exception:  # of the project's code
            # Django's view answers 500 here. Start again without the rows that are to blame.
            found = guarded(self._find_bad_rows, fresh())
            if not found or isinstance(found, Failure):
                raise
            failures, good_rows = found
            yield from PageBatch.of_failures(failures)

            def without_them() -> Any:
                sitemap = fresh()
                sitemap.items()  # for what it stores on the instance
                return limited_to(sitemap, good_rows)

            yield from each_inside(no_caches, self._each_page(without_them, self._finder))

    def _find_bad_rows(self, sitemap: Any) -> tuple[list[Failure], Callable[[], object]] | None:
        """Find the rows that cannot be loaded, or whose methods raise, and an items() without them.

        It never calls get_urls(), which might remember a trial in place of a real page.
        """
        items = items_of(sitemap)
        pieces = list(load_in_pieces(items, self.section.limit, self.section.i18n))
        rows = [row for loaded in pieces for row in loaded.rows]
        unloaded = [failure for loaded in pieces for failure in loaded.failures]
        bad: dict[int, Failure] = {}
        if isinstance(sitemap, Sitemap):
            maker = FromMethods(self.section, Inference(), sitemap)
            batch, versions = maker.pages(maker.batch_of(rows, self._finder))
            pages = zip(versions.rows, batch.locations, strict=True)
            bad = {row: location for row, location in pages if isinstance(location, Failure)}
        if len(bad) == len(rows):  # so get_urls() does not use these methods
            bad = {}
        failures = unloaded + [bad[at].at(self._finder.name_of(rows[at])) for at in bad]
        if not failures:
            return None
        keys = [each.row.pk for each in unloaded] + [getattr(rows[at], "pk", None) for at in bad]
        if keys_of(items) and None not in keys:
            return failures, lambda: items.exclude(pk__in=keys)
        return failures, lambda: LoadedRows(row for at, row in enumerate(rows) if at not in bad)

    def _each_page(self, fresh: Callable[[], Any], finder: RowFinder) -> Iterator[Answer]:
        """Ask for every page that Django's index would list, each from an instance of its own."""
        sitemap = fresh()
        yield self._answer(sitemap, 1, finder)
        # Only now, since get_urls() may store on the instance what items() reads.
        for number in range(2, _page_count(sitemap) + 1):
            try:
                answer = self._answer(fresh(), number, finder)
            except EmptyPage:  # rows have gone since they were counted
                return
            yield answer

    def _answer(self, sitemap: Any, page: int, finder: RowFinder) -> Answer:
        """Call get_urls() as Django's view does. `sitemap` is a copy of our own, and is changed."""
        section, location = self.section, getattr(sitemap, "location", None)
        if callable(location) and hasattr(sitemap, "__dict__"):
            if section.infer_columns:
                location = self.inference.copies.of_location(location)
            vars(sitemap)["location"] = partial(_resolved, location, section.protocol)
        given = sitemap.get_urls(page=page, site=django_site(), protocol=section.site.protocol)
        urls = [_as_dict(url, keeps_methods=bool(section.template)) for url in given]

        @cache
        def items_by_location() -> dict[object, object]:
            items = guarded(lambda: list(sitemap.paginator.page(page).object_list))
            found = {
                guarded(lambda each: absolute(section.origin, sitemap.location(each)), item): item
                for item in ([] if isinstance(items, Failure) else items)
            }
            return {url: item for url, item in found.items() if isinstance(url, str)}

        def item_at(at: int) -> object:
            return items_by_location().get(from_get_urls(urls[at].get("location")))

        return Answer(urls, finder, sitemap, item_at)

    def _batches(self, answer: Answer) -> Iterator[PageBatch]:
        if self.section.template:
            return self.section.template.batches(answer, self._media)
        return answer.batches(self._media, self.section.origin)


class FromWagtail(FromGetUrls):
    """Does what Wagtail's get_urls() does: from columns where it can, else with each page once."""

    @staticmethod
    def can_read(section: Description) -> bool:
        return bool(
            cms.leaves_its_urls_to_wagtail(section.sitemap)
            and section.infer_columns
            and not (section.needs_real_pages or section.has_own_listing)
            and not (section.has_own_paginator or section.i18n)
            and keys_of(section.items)
            and cms.gives_pages(section.items)
        )

    def __init__(self, section: Description) -> None:
        super().__init__(section)
        self.pages = cms.WagtailPages(section.sitemap, section.items, bool(self._media.methods))

    def select(self, rows: Rows) -> Rows:
        return self.pages.select(rows)

    def of_range(self, keys: Keys, found: Loaded) -> tuple[str, Iterator[PageBatch]]:
        parts = batches(list({row[0]: row for row in found.rows}.values()), PAGES_PER_BATCH)
        return "", (batch for rows in parts for batch in self._of_pages(keys, rows))

    def _of_pages(self, keys: Keys, rows: Sequence[Any]) -> Iterator[PageBatch]:
        sitemap, asked = self.section.sitemap, [row[0] for row in rows]
        from_columns = self.pages.urls_from_columns(keys.queryset, rows)
        others, instances = [key for key in asked if key not in from_columns], {}
        for pages, failures in map(load, in_groups(keys.queryset, "pk", others)):
            yield from PageBatch.of_failures(failures)
            instances.update({page.pk: page for page in pages})
        from_instances = self.pages.urls_from_instances(list(instances.values()))
        urls: list[UrlInfo] = []
        items: list[object] = []
        further: set[int] = set()
        for key in asked:
            own = [from_columns[key]] if key in from_columns else from_instances.get(key, [])
            if isinstance(own, Failure):
                yield from PageBatch.of_failures([self._with_its_row(own, key)])
                continue
            page = instances.get(key) or {"pk": key}
            location = guarded(sitemap.location, page) if len(own) > 1 else None
            for url in own:
                if len(own) > 1 and url.get("location") != location:
                    further.add(len(urls))
                urls.append(url)
                items.append(page)
        answer = Answer(urls, self._finder, sitemap, items.__getitem__, further, asked)
        yield from self._batches(answer)


def _as_dict(url: Any, *, keeps_methods: bool) -> UrlInfo:
    """Make a dict of an object, since Django's template reads attributes as well as keys."""
    if type(url) is dict or isinstance(url, Mapping) or not hasattr(url, "location"):
        return url  # type: ignore[no-any-return]
    public = {name: getattr(url, name, None) for name in dir(url) if not name.startswith("_")}
    for name in (*ATTRIBUTES, "alternates"):
        if callable(method := public.get(name)):
            public[name] = method()
    return {name: value for name, value in public.items() if keeps_methods or not callable(value)}


def _resolved(method: Callable[..., object], protocol: str, /, *args: Any, **kwargs: Any) -> object:
    """Call location(), and resolve a lazy URL. get_urls() may expect a list instead, or None."""
    location = method(*args, **kwargs)
    return as_text(location, protocol) if isinstance(location, str | Promise) else location


def _page_count(sitemap: Any) -> int:
    paginator: Any = sitemap.paginator if "paginator" in dir(sitemap) else None
    items = getattr(paginator, "object_list", ())
    # Django's index cannot count such items, but its view gives what get_urls() makes of them.
    is_countable = paginator is not None and items is not None and not isinstance(items, Iterator)
    return int(paginator.num_pages) if is_countable else 1
