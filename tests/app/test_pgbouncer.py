"""A real pgbouncer in transaction mode, with Django's default settings."""

import os
import shutil

import pytest
from django import db
from django.db import connection
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.projects.running import free_port, listening
from tests.support.admin import Page, section_url
from tests.support.needs import need
from tests.support.shop import add_products, command, locs, problems, product_urls, section, use
from tests.testapp.models import Product

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")


class Latest(NewsSitemap):
    publication_name = "The Daily"
    date_field = "updated"

    def items(self):
        return Product.objects.filter(pk__in=[1, 2])

    def title(self, product):
        return product.slug


@pytest.fixture(autouse=True)
def _through_pgbouncer(_shop, tmp_path):
    program, port = need(shutil.which("pgbouncer"), "pgbouncer on PATH"), free_port()
    given = connection.settings_dict
    server = {key.lower(): given[key] for key in ("HOST", "PORT", "USER", "PASSWORD") if given[key]}
    lines = [
        "[databases]",
        "* = " + " ".join(f"{key}='{value}'" for key, value in server.items()),
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = any",
        "pool_mode = transaction",
        # So that no transaction finds the one before it, as on a busy site.
        "server_reset_query_always = 1",
        "user = nobody" if os.geteuid() == 0 else "",  # it does not run as root
    ]
    (tmp_path / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
    with (
        listening(port, [program, tmp_path / "pgbouncer.ini"]),
        pytest.MonkeyPatch.context() as patch,
    ):
        connection.close()
        for key, value in {"HOST": "127.0.0.1", "PORT": port, "OPTIONS": {}}.items():
            patch.setitem(given, key, value)
        try:
            yield
        finally:
            connection.close()


def test_it_breaks_a_cursor_on_the_server():
    with pytest.raises(db.DatabaseError, match=r"_django_curs.* does not exist"):
        list(Product.objects.iterator())


def test_building_checking_and_the_admin_work(configure, admin_client):
    configure(STORAGE=None)
    add_products(*range(1, 11), updated=timezone.now())
    rows = Product.objects.order_by("pk")
    use(news=Latest, sliced=section(rows[2:4]), keyed=section(rows.filter(pk__gt=4)))
    assert problems(build_sitemaps()) == []
    assert sorted(locs()) == sorted(product_urls(*range(1, 11)))
    done = command("check_sitemaps")
    assert done.status == 0, done.out + done.err

    configure(MAX_BAD_ROWS=0.5)
    Product.objects.filter(pk=10).update(slug="a/b")
    assert [pk for pk, _ in problems(build_sitemaps(objects=[(Product, 10)]))] == ["10"]
    assert "Product 10" in Page(admin_client, section_url("keyed")).text("#problems")
