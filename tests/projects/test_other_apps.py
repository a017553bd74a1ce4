"""Apps that hook every model or query, under their usual settings and none for our sake."""

import json
import os
from importlib.util import find_spec

import pytest
import redis

from tests.support.needs import need

from .running import run

EDITED = ["attachedimage", "exclusion"]
NOT_BOOKKEEPING = ["attachedimage", "attachedvideo", "exclusion", "product"]


@pytest.fixture
def beside(tmp_path):
    """Builds, edits and serves beside an app, and gives what that app saw of us."""

    def go(app, **settings):
        need(find_spec(app), f"{app}, of the dependency group ci")
        own = json.dumps({"INSTALLED_APPS": [app], **settings})
        return json.loads(run("-m", "tests.projects.other_apps_site", tmp_path, own))

    return go


def test_easy_thumbnails(beside):
    assert beside("easy_thumbnails") == {"audited": [], "cached": []}


def test_django_auditlog_logs_only_what_editors_wrote(beside):
    middleware = ["auditlog.middleware.AuditlogMiddleware"]
    seen = beside("auditlog", AUDITLOG_INCLUDE_ALL_MODELS=True, MIDDLEWARE=middleware)
    assert seen["audited"] == EDITED


def test_django_easy_audit_logs_only_what_editors_wrote(beside):
    seen = beside("easyaudit", MIDDLEWARE=["easyaudit.middleware.easyaudit.EasyAuditMiddleware"])
    assert seen["audited"] == EDITED


def test_django_zeal_fails_no_build_on_request(beside):
    seen = beside("zeal", MIDDLEWARE=["zeal.middleware.zeal_middleware"])
    assert seen == {"audited": [], "cached": []}


def test_django_cachalot_caches_everything_but_our_bookkeeping(beside):
    assert beside("cachalot")["cached"] == NOT_BOOKKEEPING


def test_django_cacheops_caches_everything_but_our_bookkeeping(beside, tmp_path):
    url = need(os.environ.get("REDIS_URL"), "REDIS_URL")
    everything = {"*.*": {"ops": "all", "timeout": 600}}
    try:
        seen = beside("cacheops", CACHEOPS=everything, CACHEOPS_REDIS=url)
    finally:
        with redis.Redis.from_url(url) as client:
            for key in client.scan_iter(f"{tmp_path}:*"):
                client.delete(key)
    assert seen["cached"] == NOT_BOOKKEEPING
