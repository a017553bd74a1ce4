"""Google News: the rows of the last two days, newest first, each with its story."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

from django.db.models import DateField, DateTimeField, F, Model
from django.utils import timezone, translation

from ..common.pages import PageBatch
from ..compat.querysets import (
    annotation_field,
    as_evaluated,
    is_evaluated,
    is_reversed,
    is_sliced,
    unsliced,
)
from ..conf.settings import Site
from ..core.fields import clean_news_language
from ..core.protocol import MAX_NEWS_ENTRIES
from .answers import Answer, ToBatches, UrlInfo
from .base import Reader, Selection
from .by_get_urls import get_urls_reader
from .declarations import NewsSitemap
from .keys import Key
from .media.section import SectionMedia, plain_media
from .rows import Rows, in_groups, load
from .variants import limited_to, model_rows

WINDOW = timedelta(hours=48)
_PUBLISHED = "sitemap_published"


def has_expired(published: date) -> bool:
    """Tell whether a story has left the window. A date stands for the start of its day."""
    start = timezone.now() - WINDOW
    if isinstance(published, datetime):
        return published.timestamp() < start.timestamp()
    return published <= _day_of(start)


def _day_of(moment: datetime) -> date:
    return (moment.astimezone(timezone.get_default_timezone()) if moment.tzinfo else moment).date()


def dated_rows(sitemap: NewsSitemap, items: object) -> Rows:
    """Annotate the rows with their dates. Raise, without a query, for a wrong declaration."""
    for name in ("publication_name", "date_field"):
        if not getattr(sitemap, name, None):
            raise TypeError(f"a NewsSitemap needs a {name}")
    if isinstance(sitemap.publication_language, str):
        clean_news_language(sitemap.publication_language)
    rows: Rows = model_rows(items).annotate(**{_PUBLISHED: F(sitemap.date_field)})
    if not isinstance(annotation_field(rows, _PUBLISHED), DateField):
        raise TypeError(f"date_field {sitemap.date_field!r} is neither a date nor a datetime")
    return rows


class NewsReader(Reader):
    is_news = True

    def __init__(
        self, sitemap: NewsSitemap, site: Site, is_own_host: Callable[[str], bool]
    ) -> None:
        items = model_rows(sitemap.items())
        self._rows = dated_rows(sitemap, items)
        # If items() has looped over its rows, it may have changed them.
        self._loaded = {row.pk: row for row in items} if is_evaluated(items) else {}
        super().__init__(sitemap, site, is_own_host)
        self.rows_per_shard = self.max_urls = min(self.max_urls, MAX_NEWS_ENTRIES)

    def models(self) -> set[type[Model]]:
        return {self._rows.model}

    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        rows, now = self._newest_first(), timezone.now()
        start: date = now - WINDOW
        end: date = now
        if not isinstance(annotation_field(rows, _PUBLISHED), DateTimeField):
            start, end = _day_of(now - WINDOW) + timedelta(days=1), _day_of(now)
        past = rows.filter(**{f"{_PUBLISHED}__lte": end})
        window = past.filter(**{f"{_PUBLISHED}__gte": start})
        if window.exists():
            return Selection(0, None, "", lambda: self._read(window))
        # A template gets the story all the same, or it would write an invalid one.
        newest = map(_without_stories, self._read(past[:1]))
        return Selection(0, None, "", lambda: newest, is_a_filler=True)

    def _newest_first(self) -> Rows:
        rows = self._rows
        if is_sliced(rows):  # which cannot be filtered
            keys = rows.prefetch_related(None).values_list("pk", flat=True)
            rows = unsliced(rows).filter(pk__in=list(keys))
        rows = rows.order_by(f"-{_PUBLISHED}", "-pk")
        return rows.reverse() if is_reversed(rows) else rows

    def _read(self, rows: Rows) -> Iterator[PageBatch]:
        def around(inner: ToBatches) -> ToBatches:
            return partial(self._with_stories, inner)

        # Only keys are sorted, since MySQL cannot sort a row that has a large JSON value.
        dated = load(rows.prefetch_related(None).values_list("pk", _PUBLISHED))
        dates, failures, by_key = dict(dated.rows), dated.failures, self._loaded
        if not by_key:
            loads = list(map(load, in_groups(unsliced(rows).order_by(), "pk", list(dates))))
            by_key = {row.pk: row for loaded in loads for row in loaded.rows}
            failures += [failure for loaded in loads for failure in loaded.failures]
        kept = [by_key[key] for key in dates if key in by_key]
        for row in kept:
            setattr(row, _PUBLISHED, dates[row.pk])
        if failures:
            yield PageBatch(len(failures), failures=failures)
        fresh = partial(limited_to, self.sitemap, partial(as_evaluated, rows, kept))
        reader = get_urls_reader(fresh(), self.site, self.is_own_host, fresh, around)
        yield from reader.select(None, None, None).batches()

    def _with_stories(
        self, to_batches: ToBatches, answer: Answer, media: SectionMedia
    ) -> Iterator[PageBatch]:
        answer.urls = [{"news": self._story(answer, url), **url} for url in answer.urls]
        return to_batches(answer, media)

    def _story(self, answer: Answer, url: UrlInfo) -> object:
        """Return the fields of a page's story, or the failure of one of them."""
        item, language = answer.owner(url)
        if item is None:
            return None
        with translation.override(language) if language else nullcontext():
            return plain_media("news", partial(self._fields, item), self.origin)[0]

    def _fields(self, item: object) -> dict[str, object]:
        fields = {"publication_date": getattr(item, _PUBLISHED)}
        for name in ("title", "publication_name", "publication_language"):
            given = getattr(self.sitemap, name)
            fields[name] = given(item) if callable(given) else given
        if not fields["publication_language"]:
            fields["publication_language"] = translation.get_language() or self.language
        return fields


def _without_stories(batch: PageBatch) -> PageBatch:
    return replace(batch, tags=[tags for tags in batch.tags if tags.extension != "news"])
