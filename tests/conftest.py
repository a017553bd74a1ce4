import os

import pytest
from django.core.signals import setting_changed
from django.db import connection, connections, transaction
from django.dispatch import receiver
from django.test import TransactionTestCase
from django.urls import clear_url_caches
from hypothesis import HealthCheck, settings

from tests.support.effort import examples
from tests.testapp.apps import overheard

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=examples(100),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _never_wait_for_the_disk():
    """No test cuts the power. Child processes still sync, and one test pins what is synced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which still refuses a closed file
        yield


@pytest.fixture(autouse=True)
def _no_receiver_sees_our_bookkeeping():
    overheard.clear()
    yield
    assert overheard == []


@pytest.fixture(params=[True, False], ids=["ids", "no ids"])
def ids_come_back(request, monkeypatch):
    """Runs a test again as on MySQL, whose INSERT returns no rows."""
    if not request.param:
        if connection.vendor != "mysql":
            pytest.skip("only MariaDB can stand in for MySQL")
        features = connection.features
        for name in ("can_return_columns_from_insert", "can_return_rows_from_bulk_insert"):
            monkeypatch.setattr(type(features), name, False)
            monkeypatch.delitem(vars(features), name, raising=False)


@receiver(setting_changed)
def forget_language_prefixes(setting, **kwargs):
    """Django remembers which language has no prefix, and a later test would inherit that."""
    if setting == "LANGUAGE_CODE":
        clear_url_caches()


_MADE_BY_MIGRATE = {"django_content_type", "auth_permission"}


def empty_the_tables(test):
    """Django's flush truncates, and makes every permission anew: that outlasts most tests."""
    from django.contrib.sites.models import Site

    for alias in test._databases_names(include_mirrors=False):
        connection = connections[alias]
        tables = set(connection.introspection.django_table_names(only_existing=True))
        with connection.constraint_checks_disabled(), transaction.atomic(alias):
            with connection.cursor() as cursor:
                for table in sorted(tables - _MADE_BY_MIGRATE):
                    cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
            Site(pk=1, domain="example.com", name="example.com").save(using=alias)


TransactionTestCase._fixture_teardown = empty_the_tables
