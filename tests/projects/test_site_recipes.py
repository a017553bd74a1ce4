"""The recipes of docs/sites.md. Wagtail's and django.contrib.sites' run in test_content_systems."""

import json
import os
from importlib.util import find_spec

import pytest

from tests.support.needs import need

from .running import run


def test_django_hosts():
    need(find_spec("django_hosts"), "django-hosts")
    assert json.loads(run("-m", "tests.projects.hosts_site")) == [
        ["https://www.shop.example/help/faq/"],
        ["https://docs.shop.example/faq/"],
    ]


@pytest.mark.parametrize("layout", ["SHARED_APPS", "TENANT_APPS"])
def test_django_tenants(tmp_path, layout):
    need(find_spec("django_tenants"), "django-tenants")
    url = need(os.environ.get("POSTGRES_URL"), "POSTGRES_URL")
    result = json.loads(run("-m", "tests.projects.tenants_site", tmp_path, url, layout))
    assert result["listed"] == [
        ["https://ann.test/ann-anns-own/"],
        ["https://bob.test/bob-bobs-own/"],
    ]
    assert result["owner"]
    has_its_own = layout == "TENANT_APPS"
    assert result["tenant"] == {"attaches": has_its_own, "sees the status": has_its_own}
    if layout == "SHARED_APPS":
        assert "set CONTEXT" in result["refusals"][0]
    else:
        assert len(list(tmp_path.rglob("*.xmlgz"))) == 2
