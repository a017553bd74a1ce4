"""The base of the tables that builds write, as opposed to those that editors do.

Times are epoch seconds on the database's clock, which USE_TZ and daylight saving cannot move.
"""

import time
from datetime import UTC, datetime
from typing import Any, ClassVar, Self, TypeVar

from django.apps import apps
from django.conf import settings
from django.db import connections, models, router
from django.db.models.expressions import RawSQL
from django.utils import timezone

M = TypeVar("M", bound=models.Model)

_CLOCKS = {
    "postgresql": "SELECT EXTRACT(EPOCH FROM clock_timestamp())",
    "mysql": "SELECT @@timestamp",
    "sqlite": "SELECT (julianday('now') - 2440587.5) * 86400",
}


def state_database() -> str:
    return router.db_for_write(apps.get_model("suave_sitemap_django", "Section"))


def database_time() -> float:
    """Read the database's clock, which is the one that all hosts share."""
    connection = connections[state_database()]
    if connection.vendor not in _CLOCKS:
        return time.time()
    with connection.cursor() as cursor:
        cursor.execute(_CLOCKS[connection.vendor])
        return float(cursor.fetchone()[0])


def database_clock() -> RawSQL | models.Value:
    """Return the same time as an expression, which needs no query of its own."""
    query = _CLOCKS.get(connections[state_database()].vendor)
    if query is None:
        return models.Value(time.time())
    return RawSQL(query.removeprefix("SELECT "), (), models.FloatField())


def as_datetime(seconds: float) -> datetime:
    """Turn a time into what a DateTimeField takes, with or without USE_TZ."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return (
        moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
    )


def state_schema() -> str | None:
    """Return the PostgreSQL schema in which this connection finds our tables, if it does."""
    connection = connections[state_database()]
    if connection.vendor != "postgresql":
        return None
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
            " WHERE pg_class.oid = to_regclass(%s)",
            [apps.get_model("suave_sitemap_django", "Section")._meta.db_table],
        )
        found = cursor.fetchone()
    return str(found[0]) if found else None


def tenant_of_shared_tables() -> str | None:
    """Return the schema that django-tenants has chosen, if our tables stand in another."""
    tenant: str | None = getattr(connections[state_database()], "schema_name", None)
    return tenant if tenant and state_schema() not in (tenant, None) else None


class QuietQuerySet(models.QuerySet[M]):
    """Writes without a model signal, so that no receiver of the project sees our bookkeeping."""

    def create(self, **values: Any) -> M:
        (row,) = self.bulk_create([self.model(**values)])
        if row.pk is None:  # MySQL returns no ids
            with connections[self.db].cursor() as cursor:
                cursor.execute("SELECT LAST_INSERT_ID()")
                (row.pk,) = cursor.fetchone()
        return row

    def delete(self) -> tuple[int, dict[str, int]]:
        """Delete the rows without loading them. Nothing cascades."""
        count = self._raw_delete(self.db)
        return count, {self.model._meta.label: count}


class PrimaryManager(models.Manager[M]):
    """A replica may lag, and then names files that are gone or hides a running build."""

    def get_queryset(self) -> models.QuerySet[M]:
        return QuietQuerySet(self.model, using=state_database())


class State(models.Model):
    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
        default_permissions: ClassVar[tuple[str, ...]] = ()
