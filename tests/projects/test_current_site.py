"""A build reads each host as its own site, and patches Django only where it has to."""

import json
from importlib.util import find_spec

import pytest

from tests.support.needs import need

from .running import run


def build(library, *hosts):
    result = json.loads(run("-m", "tests.projects.current_site", library, ",".join(hosts)))
    assert result["failures"] == []
    return result


@pytest.mark.parametrize("host", ["one.test", "without-a-row.test"])
def test_a_project_with_one_host_is_not_patched(host):
    result = build("none", host)
    assert (result["listed"], result["patched"]) == ([[f"https://{host}/one/"]], [])


def test_site_id_is_patched_if_the_only_host_has_another_row():
    result = build("none", "two.test")
    assert (result["listed"], result["patched"]) == ([["https://two.test/two/"]], ["SITE_ID"])


def test_multisite_with_one_host_keeps_its_site_id_object():
    need(find_spec("multisite"), "django-multisite2")
    result = build("multisite", "shop.test")
    assert (result["listed"], result["patched"]) == ([["https://shop.test/one/three/one/"]], [])


@pytest.mark.parametrize("library", ["mezzanine", "multisite"])
def test_a_view_builds_each_site_as_itself_and_keeps_its_own(library):
    if library == "multisite":
        need(find_spec("multisite"), "django-multisite2")
    result = build(library, "one.test", "two.test", "three.test")
    assert result["listed"] == [
        [f"https://{name}.test/{name}/three/{name}/"] for name in ("one", "two", "three")
    ]
    assert result["site of the view"] == "two"
