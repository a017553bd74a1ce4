"""Links and paged lists, as the templates show them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import idna
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.encoding import uri_to_iri

from ..common.pages import printable
from ..core.urls import host_of

T = TypeVar("T")


@dataclass(frozen=True)
class Link:
    url: str
    """Normalized, and so never a script."""

    @property
    def text(self) -> str:
        """The URL without its percent-encoding and IDNA."""
        url, name = self.url, host_of(self.url).partition(":")[0]
        with suppress(idna.IDNAError):
            url = url.replace(name, idna.decode(name), 1)
        return printable(uri_to_iri(url))


@dataclass(frozen=True)
class Pager(Generic[T]):
    """One page of a list, chosen by a parameter of its own, so that a view can page several."""

    page: "Page[T]"
    parameter: str
    request: HttpRequest

    @classmethod
    def of(
        cls,
        request: HttpRequest,
        parameter: str,
        items: "Sequence[T] | QuerySet[Any, T]",
        size: int,
    ) -> "Pager[T]":
        return cls(Paginator(items, size).get_page(request.GET.get(parameter)), parameter, request)

    def links(self) -> list[tuple[int | str, str]]:
        """List each page's number with its query. A gap has none."""
        query, links = self.request.GET.copy(), []
        for number in self.page.paginator.get_elided_page_range(
            self.page.number, on_each_side=2, on_ends=1
        ):
            query[self.parameter] = str(number)
            links.append((number, f"?{query.urlencode()}" if isinstance(number, int) else ""))
        return links
