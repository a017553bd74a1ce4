"""The base of our bookkeeping: the tables that builds write, as opposed to those that editors do.

It is none of the project's business. It is written without model signals, is always read from the
primary database, and is left out of dumps. `apps` also keeps it out of ORM caches.

Times are epoch seconds on the database's clock, which USE_TZ and daylight saving cannot move.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar, Self, TypeVar, cast

from django.apps import apps
from django.conf import settings
from django.db import connections, models, router
from django.db.models.base import ModelBase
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


def insert_quietly(row: M, database: str) -> M:
    """Insert a row with one query. This is save() without its signals."""
    cast(Any, row)._save_table(cls=type(row), force_insert=True, using=database)
    row._state.db, row._state.adding = database, False
    return row


class QuietQuerySet(models.QuerySet[M]):
    """Writes without a model signal, so that no receiver of the project sees our bookkeeping."""

    def create(self, **values: Any) -> M:
        return insert_quietly(self.model(**values), self.db)

    def delete(self) -> tuple[int, dict[str, int]]:
        """Delete the rows without loading them. Nothing cascades."""
        if self.query.is_sliced:
            raise TypeError("A slice cannot be deleted.")
        count = self._raw_delete(self.db) or 0
        return count, {self.model._meta.label: count}


class PrimaryManager(models.Manager[M]):
    """A replica may lag, and then names files that are gone or hides a running build."""

    def get_queryset(self) -> models.QuerySet[M]:
        return QuietQuerySet(self.model, using=state_database())


class _UndumpedQuerySet(QuietQuerySet[M]):
    def iterator(self, chunk_size: int | None = None) -> Iterator[M]:
        return iter(())


class _DjangosManager(PrimaryManager[M]):
    def using(self, alias: str | None) -> models.QuerySet[M]:
        """Give dumpdata no rows. It reads every model with `using(...).iterator()`.

        Old bookkeeping would collide with what builds have written since, and name files that are
        gone. The next build makes it anew from whatever was loaded.
        """
        return _UndumpedQuerySet(self.model, using=alias)


class _StateType(ModelBase):
    """Chooses the manager that Django itself uses, for relations and dumps.

    Naming it in Meta would do the same, and take two migration steps for each model.
    """

    @property
    def _default_manager(cls) -> "_DjangosManager[Any]":
        manager: _DjangosManager[Any] = _DjangosManager()
        manager.model = cls
        return manager

    _base_manager = _default_manager


class State(models.Model, metaclass=_StateType):
    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
        default_permissions: ClassVar[tuple[str, ...]] = ()
