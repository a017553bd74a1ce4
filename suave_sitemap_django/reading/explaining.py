"""Says how a section is read, and what keeps it from being faster."""

from dataclasses import dataclass

from .base import Reader
from .classes.batched import BatchedReader
from .classes.templates import template_of
from .columns.declared import DeclaredReader
from .columns.instances import InstanceReader
from .columns.sources import Sources, attributes_of
from .opening import need_for_instances

_NO_KEY = "items() cannot be read by primary key, so every build reads all of it"


@dataclass(frozen=True)
class Explanation:
    way: str
    obstacle: str | None


def explain(reader: Reader) -> Explanation:
    """Call inside `site_context()`."""
    inferred = ", ".join(f"{name}()" for name in reader.inference.formulas)
    order = "by key" if reader.keys else "whole"
    if isinstance(reader, DeclaredReader):
        way = f"inferred from {inferred}" if inferred else "as declared"
        return Explanation(f"columns, {way}", _why_always_rendered(reader))
    if isinstance(reader, InstanceReader):
        way = f"instances, {order}" + (f", with {inferred} inferred" if inferred else "")
        return Explanation(way, _why_instances(reader))
    if reader.is_news:
        return Explanation("news, the last 48 hours", None)
    if template_of(reader.sitemap, reader.site):
        return _through_a_template(reader)
    if isinstance(reader, BatchedReader):
        obstacle = "get_urls() is called for every row" if reader.keys else _NO_KEY
        return Explanation(f"get_urls() in batches, {order}", obstacle)
    return Explanation(
        "get_urls(), page by page",
        "it makes its own list of URLs; if it treats every row alone, set batched = True",
    )


def _through_a_template(reader: Reader) -> Explanation:
    if reader.keys:
        return Explanation("a template, by key", "the template is rendered for every row")
    if isinstance(reader, BatchedReader):
        return Explanation("a template, whole", _NO_KEY)
    return Explanation(
        "a template, page by page",
        "it may look at the whole page; if it treats every row alone, set batched = True",
    )


def _why_instances(reader: InstanceReader) -> str:
    if not reader.keys:
        return reader.inference.doubt or _NO_KEY
    return reader.inference.doubt or need_for_instances(reader.sitemap) or _NO_KEY


def _why_always_rendered(reader: DeclaredReader) -> str | None:
    if reader.select(None, None, 1).fingerprint:
        return None
    attributes = {**attributes_of(reader.sitemap), **reader.inference.formulas}
    if Sources(reader.sitemap, attributes, reader.keys.queryset, "").fingerprint():
        return "a file's storage has its own url(), so every range is rendered"
    return "its route needs reverse() for each row, so every range is rendered"
