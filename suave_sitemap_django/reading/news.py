"""Google News: the rows of the last two days, newest first, each with its story."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import chain

from django.db.models import DateField, DateTimeField, F
from django.utils import timezone, translation

from ..common.pages import Failure, PageBatch
from ..compat import querysets
from ..compat.translations import activated
from ..core.cleaning import clean_news_language
from .answers import Answer
from .declarations import NewsSitemap
from .get_urls import FromGetUrls
from .media import plain_media
from .rows import Rows, in_groups, load
from .sections import limited_to, model_rows, with_methods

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
    if not isinstance(querysets.annotation_field(rows, _PUBLISHED), DateField):
        raise TypeError(f"date_field {sitemap.date_field!r} is neither a date nor a datetime")
    return rows


def _newest_rows(sitemap: NewsSitemap, items: Rows) -> tuple[Rows, list[Failure], bool]:
    """Load the rows of the window, and name those that cannot be loaded.

    Also tell whether the window is empty, so that the newest row before it is given in its place.
    """
    rows, now = dated_rows(sitemap, items), timezone.now()
    if querysets.is_sliced(rows):  # which cannot be filtered
        rows = querysets.unsliced(rows).filter(pk__in=_keys_of(rows))
    rows = rows.order_by(f"-{_PUBLISHED}", "-pk")
    rows = rows.reverse() if querysets.is_reversed(rows) else rows
    start: date = now - WINDOW
    end: date = now
    if not isinstance(querysets.annotation_field(rows, _PUBLISHED), DateTimeField):
        start, end = _day_of(now - WINDOW) + timedelta(days=1), _day_of(now)
    past = rows.filter(**{f"{_PUBLISHED}__lte": end})
    window = past.filter(**{f"{_PUBLISHED}__gte": start})
    is_empty = not window.exists()
    if is_empty:
        window = past.filter(pk__in=_keys_of(past[:1]))

    # Only keys are sorted, since MySQL cannot sort a row that has a large JSON value.
    dated = load(window.prefetch_related(None).values_list("pk", _PUBLISHED))
    dates, failures = dict(dated.rows), dated.failures
    if querysets.is_evaluated(items):  # items() has looped over its rows, and may have changed them
        by_key = {row.pk: row for row in items}
    else:
        loads = list(map(load, in_groups(window.order_by(), "pk", list(dates))))
        by_key = {row.pk: row for loaded in loads for row in loaded.rows}
        failures += [failure for loaded in loads for failure in loaded.failures]
    kept = [by_key[key] for key in dates if key in by_key]
    for row in kept:
        setattr(row, _PUBLISHED, dates[row.pk])
    return querysets.as_evaluated(window, kept), failures, is_empty


def _keys_of(rows: Rows) -> list[object]:
    return list(rows.prefetch_related(None).values_list("pk", flat=True))


class FromStories(FromGetUrls):
    def of_window(self) -> tuple[Iterator[PageBatch], bool]:
        """Return the window's pages, and whether an older story stands in for an empty window."""
        rows, failures, is_a_filler = _newest_rows(self.section.sitemap, self.section.items)
        new_instance = partial(limited_to, self.section.sitemap, lambda: rows)
        if self.section.needs_real_pages:
            pages = self._of_real_pages(new_instance)
        else:
            sitemap = with_methods(new_instance())
            pages = self._of_items(list(sitemap.items()), sitemap)
        if is_a_filler:  # a template gets the story all the same, or it would write a bad one
            pages = (replace(p, tags=[t for t in p.tags if t.extension != "news"]) for p in pages)
        return chain(PageBatch.of_failures(failures), pages), is_a_filler

    def _batches(self, answer: Answer) -> Iterator[PageBatch]:
        def story_of(item: object) -> dict[str, object]:
            fields = {"publication_date": getattr(item, _PUBLISHED)}
            for name in ("title", "publication_name", "publication_language"):
                given = getattr(answer.sitemap, name)
                fields[name] = given(item) if callable(given) else given
            if not fields["publication_language"]:
                fields["publication_language"] = translation.get_language() or self.section.language
            return fields

        for at, url in enumerate(answer.urls):
            item, language = answer.owner(at)
            if item is not None:
                with activated(language):
                    story = plain_media("news", story_of, item, self.section.origin)[0]
                answer.urls[at] = {"news": story, **url}
        return super()._batches(answer)
