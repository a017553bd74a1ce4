"""The database or the storage fails at any step, and what is published stays whole."""

import random
import re
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from django import db
from django.db import connection

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import FileChunk, Lease, Shard
from tests.support.effort import slow
from tests.support.needs import need_module
from tests.support.proxy import database_proxy
from tests.support.shop import (
    add_products,
    crawl,
    finish,
    locs,
    product_urls,
    start,
    start_build,
    stored_files,
    use,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import DeclaredProducts
from tests.testapp.storages import Watched

pytestmark = pytest.mark.usefixtures("watched_storage")

KEYS = range(1, 7)
IMPATIENT = {
    "postgresql": {"options": "-c lock_timeout=300"},
    "mysql": {"init_command": "SET innodb_lock_wait_timeout = 1"},
}


@pytest.mark.skipif(connection.vendor == "sqlite", reason="needs a database server")
@pytest.mark.parametrize("storage", ["shards", None])
def test_a_commit_that_lands_after_its_answer_was_lost(for_children, configure, storage):
    configure(GRACE_SECONDS=0, STORAGE=storage)
    add_products(*KEYS)
    with database_proxy() as proxy:
        through = {"DATABASES": {"default": proxy.database(**IMPATIENT[connection.vendor])}}
        assert finish(start_build("products", overrides=through)).status == 0
        Product.objects.update(slug="new")
        proxy.hold_commit_after = b"retiredfile"
        done = finish(start_build("products", overrides=through))
        assert (done.status, "migrate" in done.err) == (1, False)
        assert locs() == product_urls(*KEYS)
        assert finish(start_build("products", "--dry-run", overrides=through)).status == 0
        proxy.let_commit_go.set()
        assert proxy.commit_has_landed.wait(30)
        assert locs() == product_urls(*KEYS, slug="new")
        Lease.objects.update(expires=1)
        assert finish(start_build("products", overrides=through)).status == 0
    assert len(stored_files()) + FileChunk.objects.count() == 2
    assert locs() == product_urls(*KEYS, slug="new")


DROPPING_BUILD = """
import django, psycopg
django.setup()
from django.db import connection
from suave_sitemap_django.api import build_sitemaps

def drop_all_connections_once(execute, sql, *rest):
    if not drops and sql.startswith("INSERT") and "filechunk" in sql:
        given = connection.settings_dict
        keys = {key.lower(): given[key] for key in ("HOST", "PORT", "USER", "PASSWORD")}
        with psycopg.connect(dbname=given["NAME"], **keys) as other:
            drops.extend(other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE application_name = 'dropped' AND datname = current_database()"
            ))
    return execute(sql, *rest)

drops = []
with connection.execute_wrapper(drop_all_connections_once):
    print(build_sitemaps(["products"]).ok, bool(drops))
"""


@pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")
@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("rows", [1, 6])
def test_the_server_drops_every_connection_as_shards_are_stored(
    for_children, configure, pool, rows
):
    if pool:
        need_module("psycopg_pool")
    configure(STORAGE=None)
    add_products(*KEYS[:rows])
    database = {key: value for key, value in connection.settings_dict.items() if key != "TEST"}
    database["OPTIONS"] = {"application_name": "dropped", "pool": pool}
    done = finish(start("-c", DROPPING_BUILD, overrides={"DATABASES": {"default": database}}))
    assert done.out == "True True\n", done.err
    assert locs() == product_urls(*KEYS[:rows])


class Saboteur:
    """Strikes at the first query, commit or storage call that is not among the `struck`.

    A step is known by what it does, since its place in a build varies: the index is written only
    when its lastmod moves on by a second, for example.
    """

    def __init__(self, struck, lasts):
        self.struck, self.lasts = struck, lasts
        self.seen, self.victim = Counter(), None

    def query(self, execute, sql, *rest):
        self._cut_if_due(sql)
        return execute(sql, *rest)

    def commit(self, commit):
        self._cut_if_due("before COMMIT")
        commit()
        if self._cut_if_due("after COMMIT"):
            raise db.OperationalError("the answer was lost")

    def storage(self, call):
        if self._is_due(call, "storage"):
            raise OSError("the storage is down")

    def _cut_if_due(self, what):
        if is_due := self._is_due(what, "database"):
            if connection.vendor == "sqlite":  # it has no connection to lose
                raise db.OperationalError("disk I/O error")
            with suppress(Exception):
                connection.connection.close()
        return is_due

    def _is_due(self, what, kind):
        if self.victim:
            return self.lasts and self.victim[0] == kind
        what = re.sub(r"\d+", "", what)  # savepoints are numbered
        self.seen[what] += 1
        if (what, self.seen[what]) in self.struck:
            return False
        self.struck.add((what, self.seen[what]))
        self.victim = kind, what
        return True


@slow
@pytest.mark.parametrize(("storage", "pending"), [("shards", False), (None, True)])
def test_a_failure_at_each_step_in_turn(configure, monkeypatch, storage, pending):
    configure(GRACE_SECONDS=0, STORAGE=storage)
    use(products=DeclaredProducts)
    add_products(*KEYS)
    build_sitemaps()
    dice, struck = random.Random(10), set()
    for step in count():
        before = locs()
        Product.objects.filter(pk__in=[1, 6]).update(slug=f"s{step}")
        mark_changed((Product, 1), (Product, 6))
        expected = [
            f"https://shop.test{p.get_absolute_url()}" for p in Product.objects.order_by("pk")
        ]
        saboteur, commit = Saboteur(struck, lasts=dice.random() < 0.5), connection._commit
        with monkeypatch.context() as patch, connection.execute_wrapper(saboteur.query):
            patch.setattr(Watched, "hook", saboteur.storage)
            patch.setattr(connection, "_commit", lambda s=saboteur, c=commit: s.commit(c))
            with suppress(db.Error):
                build_sitemaps(pending=pending)
        with suppress(db.Error):
            connection.close()
        if saboteur.victim is None:
            break
        assert locs() in (before, expected), saboteur.victim
        Lease.objects.filter(expires__gt=0).update(expires=1)
        assert build_sitemaps(pending=pending).ok
        assert locs() == expected, saboteur.victim
    victims = {what for what, _ in struck}
    assert {"before COMMIT", "after COMMIT"} <= victims
    assert "delete" in victims if storage else any("DELETE" in v and "chunk" in v for v in victims)
    build_sitemaps()
    assert len(stored_files()) + FileChunk.objects.count() == len(crawl()) == Shard.objects.count()
