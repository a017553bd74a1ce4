"""Says how a section is read, what keeps it from being faster, and what to do about that."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from django.db import connections
from django.db.models import Model

from .base import Reader
from .by_attribute import ColumnReader, InstanceReader
from .by_get_urls import BatchedReader
from .inference.functions import Obstacle
from .inference.sections import NO_KEY
from .templates import template_of

_ROWS_WATCHED = 20
_LONGEST_RELATION = 3
_TABLE = re.compile(r'\bFROM [`"]?([\w$.-]+)')
_RENDERED = "so every range is rendered to see whether it has changed"


@dataclass(frozen=True)
class Explanation:
    way: str
    obstacles: list[Obstacle]


def explain(reader: Reader) -> Explanation:
    """Explain a section, from its first rows. Call this inside `site_context()`."""
    if isinstance(reader, ColumnReader):
        inferred = ", ".join(f"{name}()" for name in reader.inference.stand_ins)
        way = f"columns, inferred from {inferred}" if inferred else "columns, as declared"
        obstacle = _why_always_rendered(reader)
    else:
        way, obstacle = _without_columns(reader)
    return Explanation(way, [*_queries_for_each_row(reader), *filter(None, [obstacle])])


def _without_columns(reader: Reader) -> tuple[str, Obstacle | None]:
    order = "by key" if reader.keys else "whole"
    if isinstance(reader, InstanceReader):
        return f"instances, {order}", reader.inference.obstacle
    if reader.is_news:
        return "news, the last 48 hours", None
    has_template = template_of(reader.sitemap, reader.site) is not None
    if not isinstance(reader, BatchedReader):
        reason = (
            "it may look at the whole page" if has_template else "it makes its own list of URLs"
        )
        way = "a template" if has_template else "get_urls()"
        remedy = "If it treats every row alone, set batched = True"
        return f"{way}, page by page", Obstacle(reason, remedy)
    way, reason = "get_urls() in batches", "get_urls() is called for every row"
    if has_template:
        way, reason = "a template", "the template is rendered for every row"
    remedy = "If it only adds images or videos, declare those with Media and remove it"
    return f"{way}, {order}", Obstacle(reason, remedy) if reader.keys else NO_KEY


def _why_always_rendered(reader: ColumnReader) -> Obstacle | None:
    analysis = reader.inference.analysis
    if analysis and analysis.unrepeatable:
        remedy = "If you can, compute that from the row's fields and from constants"
        return Obstacle(f"it uses {analysis.unrepeatable}, {_RENDERED}", remedy)
    if reader.select(None, None, 1).fingerprint:
        return None
    reason = f"a file's storage has its own url(), or a foreign key dangles, {_RENDERED}"
    return Obstacle(reason, "Use the storage's own setting for its domain, and correct such keys")


class _SeenEnough(BaseException):
    """Passes every `except Exception` in the project's code."""


def _queries_for_each_row(reader: Reader) -> Iterator[Obstacle]:
    """Read the first rows, and find the queries that are repeated with other values."""
    repeats: dict[str, set[str]] = defaultdict(set)

    def watch(execute: Callable[..., object], sql: object, values: object, *rest: object) -> object:
        repeats[str(sql)].add(repr(values))
        if len(repeats[str(sql)]) > _ROWS_WATCHED:
            raise _SeenEnough
        return execute(sql, values, *rest)

    selection = reader.select(None, None, _ROWS_WATCHED)
    with ExitStack() as stack, suppress(_SeenEnough):
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(watch))
        next((batch for batch in selection.batches() if batch.locations), None)
    found = (_TABLE.search(sql) for sql, values in repeats.items() if len(values) > 1)
    for table in dict.fromkeys(each[1] for each in found if each):
        yield Obstacle(
            f"it queries {table} for each row", _remedy(reader.models(), table, " ".join(repeats))
        )


def _remedy(models: set[type[Model]], table: str, queries: str) -> str:
    """Name the relations that lead to a table, through tables that the queries mention."""
    paths: list[tuple[type[Model], list[Any]]] = [(model, []) for model in models]
    for _ in range(_LONGEST_RELATION):
        paths = [
            (link.related_model, [*path, link])
            for model, path in paths
            for link in model._meta.get_fields()
            if isinstance(link.related_model, type) and link.related_model._meta.db_table in queries
        ]
        if calls := [_call_for(path) for model, path in paths if model._meta.db_table == table]:
            return f"Add {' or '.join(calls[:3])} to items()"
        if any(model._meta.db_table == table for model in models):
            return "If items() has only() or defer(), let it load all that the methods read"
    return "Fetch that once, in items()"


def _call_for(path: list[Any]) -> str:
    if all(link.many_to_one or link.one_to_one for link in path):
        return 'select_related("{}")'.format("__".join(link.name for link in path))
    names = [link.get_accessor_name() if link.auto_created else link.name for link in path]
    return 'prefetch_related("{}")'.format("__".join(names))
