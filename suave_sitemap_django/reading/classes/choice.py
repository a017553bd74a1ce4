"""Picks the reader for a class that is read through get_urls()."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...conf import Site
from ..base import Reader
from .adapters import treats_rows_alone
from .batched import BatchedReader
from .paged import PagedReader
from .rendering import rendered_batches
from .templates import SectionTemplate, template_of
from .urls import Answer, ToBatches


def class_reader(
    sitemap: Any,
    site: Site,
    is_own_host: Callable[[str], bool],
    instantiate: Callable[[], Any],
    around: Callable[[ToBatches], ToBatches] = lambda to_batches: to_batches,
) -> Reader:
    """`around` may change what goes into the batches, and what comes out."""
    to_batches: ToBatches = Answer.batches
    is_batched = treats_rows_alone(sitemap)
    if found := template_of(sitemap, site):
        template = SectionTemplate(found, site)
        to_batches = partial(rendered_batches, template)
        if is_batched and not getattr(sitemap, "batched", None):
            is_batched = template.treats_rows_alone()
    if is_batched:
        return BatchedReader(sitemap, site, is_own_host, around(to_batches))
    return PagedReader(sitemap, site, is_own_host, instantiate, around(to_batches))
