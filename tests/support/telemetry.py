from collections import Counter
from functools import cache

from opentelemetry import metrics
from opentelemetry.sdk.metrics import Counter as SdkCounter
from opentelemetry.sdk.metrics import Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader


@cache
def _reader():
    """A process can set its provider only once."""
    delta = dict.fromkeys([SdkCounter, Histogram], AggregationTemporality.DELTA)
    reader = InMemoryMetricReader(preferred_temporality=delta)
    metrics.set_meter_provider(MeterProvider(metric_readers=[reader]))
    return reader


def new_points():
    """The points recorded since the last call, by instrument name."""
    data = _reader().get_metrics_data()
    scopes = data.resource_metrics[0].scope_metrics if data else []
    return {m.name: list(m.data.data_points) for scope in scopes for m in scope.metrics}


def outcomes(operation):
    """Counts by error type, or by "success", on which the counter and the histogram must agree."""
    points = new_points()

    def count(instrument, field):
        return Counter(
            {
                point.attributes.get("error.type", point.attributes["outcome"]): getattr(
                    point, field
                )
                for point in points.get(f"suave_sitemap.{operation}.{instrument}", [])
            }
        )

    assert count("outcomes", "value") == count("duration", "count")
    return count("outcomes", "value")
