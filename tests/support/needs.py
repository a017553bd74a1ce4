"""What some tests need beyond the package. They skip without it, and fail instead in CI."""

import os
from functools import cache
from pathlib import Path

import pytest
from lxml import etree

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = Path(os.environ.get("SITEMAP_REFERENCE_DIR", ROOT.parent / "shared"))


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def reference(name):
    need((REFERENCE / name).exists(), f"{name} in SITEMAP_REFERENCE_DIR")
    return REFERENCE / name


@cache
def official_schema():
    return etree.XMLSchema(etree.parse(reference("xsd/all.xsd")))


def assert_valid(xml):
    official_schema().assertValid(etree.fromstring(xml.encode() if isinstance(xml, str) else xml))
