"""Durations and outcomes through the OpenTelemetry API, which does nothing without an SDK."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics

from .. import __version__
from .errors import SitemapError

# The SDK's default buckets suit milliseconds.
_BUCKETS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
_meter = metrics.get_meter("suave_sitemap_django", __version__)


class Operation:
    def __init__(self, name: str) -> None:
        self._durations = _meter.create_histogram(
            f"suave_sitemap.{name}.duration",
            unit="s",
            description=f"Time taken by each sitemap {name}",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._outcomes = _meter.create_counter(
            f"suave_sitemap.{name}.outcomes",
            unit="{operation}",
            description=f"Sitemap {name} operations, by outcome",
        )

    def record(self, seconds: float, error_type: str | None = None) -> None:
        attributes = {"outcome": "success"}
        if error_type:
            attributes = {"outcome": "failure", "error.type": str(error_type)}
        self._durations.record(max(seconds, 0), attributes)
        self._outcomes.add(1, attributes)

    @contextmanager
    def measure(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except BaseException as error:
            self.record(time.perf_counter() - started, type_of(error))
            raise
        self.record(time.perf_counter() - started)


def type_of(error: BaseException) -> str:
    return error.code if isinstance(error, SitemapError) else type(error).__name__


BUILD = Operation("build")
PARSE = Operation("parse")
COMPRESS = Operation("compress")
