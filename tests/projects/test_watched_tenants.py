import json
import os
from importlib.util import find_spec

from tests.support.needs import need

from .running import run


def test_a_change_is_recorded_in_its_tenants_schema_though_the_commit_is_in_another():
    need(find_spec("django_tenants"), "django-tenants")
    url = need(os.environ.get("POSTGRES_URL"), "POSTGRES_URL")
    assert json.loads(run("-m", "tests.projects.watched_tenants_site", url)) == {
        "ann": ["auth.Group 1", "contenttypes.ContentType 1"],
        "bob": ["auth.Group 2", "contenttypes.ContentType 2"],
        "schema afterwards": "public",
    }
