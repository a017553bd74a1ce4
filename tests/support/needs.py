"""What some tests need beyond the package. They skip without it, and fail instead in CI."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from lxml import etree

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = Path(os.environ.get("SITEMAP_REFERENCE_DIR", ROOT.parent / "shared"))


def need(present, what):
    if not present:
        if os.environ.get("CI"):
            pytest.fail(f"needs {what}")
        pytest.skip(f"needs {what}", allow_module_level=True)
    return present


def need_module(name):
    """One of the dependency group `ci`."""
    need(find_spec(name.partition(".")[0]), f"{name}, of the dependency group ci")
    return import_module(name)


def reference(name):
    need((REFERENCE / name).exists(), f"{name} in SITEMAP_REFERENCE_DIR")
    return REFERENCE / name


@cache
def official_schema():
    return etree.XMLSchema(etree.parse(reference("xsd/all.xsd")))


def assert_valid(xml):
    official_schema().assertValid(etree.fromstring(xml.encode() if isinstance(xml, str) else xml))
