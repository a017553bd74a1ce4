"""Stored values, as a person reads them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import idna
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.encoding import uri_to_iri
from django.utils.timesince import timesince
from django.utils.translation import gettext

from ..core.urls import host_of
from ..pages import printable

T = TypeVar("T")


@dataclass(frozen=True)
class Moment:
    """A stored time. `now` is on the database's clock too."""

    seconds: float
    now: float

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.seconds, UTC)

    @property
    def age(self) -> str:
        if self.now - self.seconds < 60:
            return gettext("less than a minute")
        return timesince(self.at, datetime.fromtimestamp(self.now, UTC))


@dataclass(frozen=True)
class Link:
    url: str
    """Normalized, and so never a script."""

    @property
    def text(self) -> str:
        url, name = self.url, host_of(self.url).partition(":")[0]
        with suppress(idna.IDNAError):
            url = url.replace(name, idna.decode(name), 1)
        return printable(uri_to_iri(url))


@dataclass(frozen=True)
class Pager(Generic[T]):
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
        """Each number with its query. A gap has none."""
        query, links = self.request.GET.copy(), []
        for number in self.page.paginator.get_elided_page_range(
            self.page.number, on_each_side=2, on_ends=1
        ):
            query[self.parameter] = str(number)
            links.append((number, f"?{query.urlencode()}" if isinstance(number, int) else ""))
        return links
