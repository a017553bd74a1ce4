"""From Python 3.14 on, an annotation may name what is imported only for a type checker."""

import sys

import pytest

from suave_sitemap_django.api import build_sitemaps
from tests.support.generated import Project, add_rows
from tests.support.shop import HOST, command, locs, use

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")


def test_names_that_only_a_type_checker_imports():
    add_rows()
    section = (
        "def __init__(self, request: HttpRequest) -> None:\n    self.request = request\n"
        "def location(self, row: Unknown) -> Path:\n    return f'/{row.pk}/'"
    )
    use(photos=Project(section=section).load().Section)
    assert (build_sitemaps().ok, locs()[0]) == (True, f"{HOST}/1/")
    assert command("build_sitemaps", "--explain").out.startswith("photos: columns")
