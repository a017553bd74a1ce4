"""The built wheel, in a fresh project that follows the README."""

import gzip
import os
import re
import sys
import zipfile
from urllib.request import urlopen

import pytest

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from tests.support.effort import slow
from tests.support.needs import ROOT

from .running import free_port, run, serving

PACKAGE = ROOT / "suave_sitemap_django"
FLAT_PAGE = (
    "from django.contrib.flatpages.models import FlatPage;"
    "FlatPage.objects.create(url='/about/').sites.add(1)"
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_what_it_needs_and_nothing_else(wheel):
    files = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert all(name.startswith("suave_sitemap_django/") for name in files)
    assert {name.partition("/")[2] for name in files if not re.search(r"/\D\w*\.py$", name)} == {
        *(f"migrations/{path.name}" for path in ROOT.glob("suave_sitemap_django/migrations/0*.py")),
        "py.typed",
        *(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.glob("**/*.html")),
        *(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.glob("**/*.css")),
    }


@slow
def test_a_fresh_project_serves_its_flat_pages(wheel, tmp_path):
    port, project = free_port(), tmp_path / "site"
    origin = f"http://127.0.0.1:{port}"
    run("-m", "django", "startproject", "shop", cwd=tmp_path)
    (tmp_path / "shop").rename(project)
    # CI names an environment that has nothing but the package installed.
    python = os.environ.get("INSTALLED_PYTHON", sys.executable)
    if python == sys.executable:
        wheel.extractall(project)  # first on the path, before the checkout
    blocks = re.findall(r"```python\n# (\w+\.py)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    additions = dict(blocks)
    additions["settings.py"] += (
        "INSTALLED_APPS += ['django.contrib.sites', 'django.contrib.flatpages']\nSITE_ID = 1\n"
        "del SUAVE_SITEMAP['BUILD_ON_REQUEST']\n"
    )
    additions["sitemaps.py"] = (
        "from django.contrib.flatpages.sitemaps import FlatPageSitemap\n"
        "sitemaps = {'pages': FlatPageSitemap}\n"
    )
    for name, code in additions.items():
        with (project / "shop" / name).open("a") as file:
            file.write(code.replace("https://shop.example", origin))
    for command in (["migrate"], ["shell", "-c", FLAT_PAGE], ["build_sitemaps"]):
        run("manage.py", *command, cwd=project, python=python)
    with serving(port, cwd=project, python=python), urlopen(f"{origin}/sitemap.xml") as index:
        (entry,) = parse_sitemap_index(index.read())
        with urlopen(entry.loc) as shard:
            urls = parse_sitemap(gzip.decompress(shard.read()))
    assert [url.loc for url in urls] == [f"{origin}/about/"]
