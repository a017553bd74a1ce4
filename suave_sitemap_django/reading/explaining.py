"""Says how a section is read, what keeps it from being faster, and what to do about that.

A remedy is given only after it has been tried on a copy of the section.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from keyword import iskeyword
from operator import methodcaller
from typing import Any, NamedTuple

from django.db import NotSupportedError, connections
from django.db.models import F, Model
from django.utils import translation

from ..common.pages import Failure, PageBatch, guarded
from ..compat.translations import has_rows_by_language
from .attributes import FromMethods
from .by_column import FromColumns
from .declarations import QuerySetSitemap, Route
from .description import ATTRIBUTES
from .get_urls import FromWagtail
from .inference.analysis import Analysis, FieldRead, Known, ReverseCall
from .inference.light_rows import NO_KEY, RowUse
from .inference.methods import result_of
from .reader import Reader, open_reader
from .routes import RouteFiller
from .sections import limited_to, possible_languages, with_members

_ROWS_WATCHED = 20
_LONGEST_RELATION = 3
_TABLE = re.compile(r'\bFROM [`"]?([\w$.-]+)')
_RENDERED = "so every range is rendered to see whether it has changed"
_USE_THIS_CLASS = """If its rows keep their fields and class as loaded, use this class in its place:

from django.db.models import F
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
"""


class Explanation(NamedTuple):
    way: str
    obstacles: tuple[tuple[str, str], ...]
    """Each is a reason, and a remedy or ""."""


def explain(reader: Reader) -> Explanation:
    """Explain a section, from its first rows. Call this inside `site_context()`."""
    way, reasons = _way(reader)
    with translation.override(reader.section.language):
        repeated = [
            (f"it queries {table} for each row", _fewer_queries(reader, table, queries))
            for table, queries in _first_rows(reader)[1].items()
        ]
        remedy = _faster_way(reader) if reasons else ""
    return Explanation(way, (*repeated, *((reason, remedy) for reason in reasons)))


def _way(reader: Reader) -> tuple[str, list[str]]:
    """Say how a section is read, and why not in a faster way."""
    section, maker = reader.section, reader.maker
    rows = "by key" if reader.keys else "whole"
    if isinstance(maker, FromColumns):
        inferred = ", ".join(f"{name}()" for name in reader.inference.stand_ins)
        way = f"columns, inferred from {inferred}" if inferred else "columns, as declared"
        if (analysis := reader.inference.analysis) and analysis.unrepeatable:
            return way, [f"it uses {analysis.unrepeatable}, {_RENDERED}"]
        if not reader.select(None, None, 1).fingerprint:
            return way, [f"a file's storage has its own url(), or a key dangles, {_RENDERED}"]
        return way, []
    if isinstance(maker, FromMethods):
        return f"instances, {rows}", [reader.inference.obstacle]
    if section.is_news:
        return "news, the last 48 hours", []
    if isinstance(maker, FromWagtail) and not section.template:
        if maker.pages.obstacle:
            return "instances, by key", [maker.pages.obstacle]
        kinds = section.items.order_by().values_list("content_type", flat=True).distinct()
        reasons = sorted(filter(None, map(maker.pages.why_instances, kinds)))
        loaded = [f"{each}, so its pages are loaded" for each in reasons]
        return "columns, for Wagtail's own URLs", loaded
    way = "a template" if section.template else "get_urls()"
    if not section.needs_real_pages:
        reason = f"{way} is run for every row" if reader.keys else f"items() {NO_KEY}"
        return f"{way}, {rows}", [reason]
    reasons = [f"{name}() changes the section" for name in section.changers[:1]]
    return f"{way}, page by page", reasons or ["it may look at the whole page"]


def _changed(reader: Reader, change: Callable[[Any], object]) -> Reader | None:
    """Open the copy that `change` makes of the section, if it can be opened."""
    new_instance, site = reader.section.new_instance, reader.site
    found = guarded(open_reader, site, lambda: change(new_instance()), reader.is_own_host)
    return None if isinstance(found, Failure) else found


def _faster_way(reader: Reader) -> str:
    def by_column(**members: object) -> Reader | None:
        other = _changed(reader, partial(with_members, **members))
        return other if other and _way(other)[0].startswith("columns") else None

    section = reader.section
    if section.needs_real_pages:
        batched = _changed(reader, partial(with_members, batched=True))
        # In batches, items() is called before get_urls(), and would miss what that stores.
        advice = "If it treats every row alone, set batched = True."
        return advice if batched and batched.keys and not section.get_urls_stores else ""
    if not section.infer_columns and by_column(infer_columns=True):
        return "Remove infer_columns = False."
    declarations = guarded(_declarations, reader)
    if type(reader.maker) is not FromMethods or isinstance(declarations, Failure):
        return ""
    declared = by_column(**declarations)
    if not (declared and _listing(declared) == _listing(reader)):
        return ""
    name = type(section.sitemap).__name__
    bases = name if isinstance(section.sitemap, QuerySetSitemap) else f"QuerySetSitemap, {name}"
    body = (f"    {attribute} = {_source(value)}" for attribute, value in declarations.items())
    return "\n".join([_USE_THIS_CLASS, f"class Declared{name}({bases}):", *body])


def _declarations(reader: Reader) -> dict[str, object]:
    """Return what to write in place of each method that is just a route, a field or a constant."""

    def declared(value: FieldRead | Known) -> object:
        if isinstance(value, FieldRead):
            return F(value.path.replace(".", "__"))
        return json.loads(json.dumps(value.value))  # raises for what has no simple source

    sitemap, items, found = reader.section.new_instance(), reader.section.items, {}
    for name in ATTRIBUTES:
        if callable(method := getattr(sitemap, name, None)) and name not in vars(sitemap):
            result = result_of(analysis := Analysis(), name, method, RowUse.of(items))
            if analysis.reads_a_setting:  # which a declaration would freeze
                continue
            if isinstance(result, FieldRead | Known):
                found[name] = declared(result)
            elif isinstance(result, ReverseCall):
                filler = RouteFiller.of(result.view, result.arguments)
                if filler and not any(map(iskeyword, filler.keywords)):
                    arguments = zip(filler.keywords, map(declared, result.values), strict=True)
                    found[name] = Route(str(result.view), **dict(arguments))
    return found


def _source(value: Any) -> str:
    if isinstance(value, Route):
        arguments = [f"{name}={_source(each)}" for name, each in value.arguments.items()]
        return f"Route({', '.join([_source(value.name), *arguments])})"
    if isinstance(value, F):
        return f"F({_source(vars(value)['name'])})"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _listing(reader: Reader) -> list[object]:
    return [
        batch.value_of(name, page)
        for batch in reader.select(None, None, _ROWS_WATCHED).batches
        for page in range(len(batch.locations))
        for name in ATTRIBUTES
    ]


class _SeenEnough(BaseException):
    """Passes every `except Exception` in the project's code."""


def _first_rows(reader: Reader) -> tuple[PageBatch | None, dict[str, str]]:
    """Read the first rows, and find the tables that are queried again with other values.

    Each table comes with the text of all the queries.
    """
    repeats: dict[str, set[str]] = defaultdict(set)

    def watch(execute: Callable[..., object], sql: object, values: object, *rest: object) -> object:
        repeats[str(sql)].add(repr(values))
        if len(repeats[str(sql)]) > _ROWS_WATCHED:
            raise _SeenEnough
        return execute(sql, values, *rest)

    selection, first = reader.select(None, None, _ROWS_WATCHED), None
    with ExitStack() as stack, suppress(_SeenEnough):
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(watch))
        first = next((batch for batch in selection.batches if batch.locations), None)
    found = (_TABLE.search(sql) for sql, values in repeats.items() if len(values) > 1)
    return first, {each[1]: " ".join(repeats) for each in found if each}


def _fewer_queries(reader: Reader, table: str, queries: str) -> str:
    """Name a call at the end of items() after which a table is not queried for each row."""

    def helps(call: Callable[[Any], object]) -> bool:
        other = _changed(reader, lambda sitemap: limited_to(sitemap, lambda: call(sitemap.items())))
        first, tables = _first_rows(other) if other else (None, {})
        return bool(first or tables) and table not in tables

    if guarded(helps, methodcaller("all")) is True:  # then it is only that a cache has filled
        return ""
    for method, argument in _calls_for(reader, table, queries):
        with suppress(NotSupportedError):  # for a union
            if guarded(helps, methodcaller(method, argument)) is True:
                return f"Add {method}({_source(argument)}) to items()."
    return ""


def _calls_for(reader: Reader, table: str, queries: str) -> Iterator[tuple[str, str | None]]:
    """Yield what may load a table ahead: the relations to it, through tables that are queried."""
    yield "defer", None
    languages = possible_languages(reader.section.sitemap)
    paths: list[tuple[type[Model], list[Any]]] = [(model, []) for model in reader.models()]
    for _ in range(_LONGEST_RELATION):
        paths = [
            (link.related_model, [*path, link])
            for model, path in paths
            for link in model._meta.get_fields()
            if isinstance(link.related_model, type) and link.related_model._meta.db_table in queries
        ]
        for path in [path for model, path in paths if model._meta.db_table == table][:5]:
            if all(link.many_to_one or link.one_to_one for link in path):
                yield "select_related", "__".join(link.name for link in path)
            managers = [link.related_model._default_manager for link in path]
            if not any(guarded(has_rows_by_language, each, languages) for each in managers):
                names = [e.get_accessor_name() if e.auto_created else e.name for e in path]
                yield "prefetch_related", "__".join(names)
