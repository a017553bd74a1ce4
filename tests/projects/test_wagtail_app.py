"""A project made by `wagtail start`, which follows docs/wagtail.md as it is printed.

It is made once, since its migrations are slow. The tests in wagtail_app/ then run inside it.
"""

import os
import re
import uuid
from urllib.parse import urlsplit
from urllib.request import urlopen

import psycopg
import pytest

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from tests.support.effort import slow
from tests.support.needs import ROOT, need_module

from .running import free_port, run, serving

INSIDE = ROOT / "tests/projects/wagtail_app"
PATH = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
OFFLINE = "WAGTAIL_ENABLE_UPDATE_CHECK = False\nWAGTAIL_GRAVATAR_PROVIDER_URL = None\n"
FOR_THE_TESTS_INSIDE = """
INSTALLED_APPS.remove("django.contrib.admin")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
LANGUAGE_CODE = "en"
WAGTAIL_I18N_ENABLED = True
WAGTAIL_CONTENT_LANGUAGES = LANGUAGES = [("en", "English"), ("de", "German")]
SUAVE_SITEMAP["ROWS_PER_SHARD"] = 1  # so that a build reads no page that is not marked
SUAVE_SITEMAP["MAX_SHRINK"] = 1
"""
FIRST_PAGE = """
from tests.projects.wagtail_app.content import *
Site.objects.update(hostname="www.mysite.example", port=443)
add("oak", cover=picture("oak"))
"""


@pytest.fixture
def database_setting():
    """SQLite, as `wagtail start` has it, unless the suite runs on PostgreSQL."""
    url, name = os.environ.get("DATABASE_URL", ""), f"test_wagtail_{uuid.uuid4().hex}"
    if not url.startswith("postgres"):
        yield "DATABASES['default']['OPTIONS'] = {'init_command': 'PRAGMA synchronous=OFF'}\n"
        return
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield (
            "import dj_database_url\n"
            f"DATABASES['default'] = dj_database_url.parse({url!r}) | {{'NAME': {name!r}}}\n"
            "INSTALLED_APPS += ['django.contrib.postgres']\n"
        )
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def append(file, code):
    with file.open("a") as opened:
        opened.write(f"\n{code}")


@slow
def test_a_new_project_follows_the_manual(tmp_path, database_setting):
    need_module("wagtail")
    variables = {"PYTHONPATH": PATH}

    def python(*arguments):
        return run(*arguments, cwd=tmp_path, variables=variables)

    python("-m", "wagtail.bin.wagtail", "start", "mysite", ".")
    settings, urls = tmp_path / "mysite/settings/base.py", tmp_path / "mysite/urls.py"
    append(settings, OFFLINE + database_setting)
    append(tmp_path / "home/models.py", (INSIDE / "page_types.py").read_text())
    python("manage.py", "makemigrations", "home")

    manual = (ROOT / "docs/wagtail.md").read_text()
    examples = re.findall(r"^( *)```python\n *# ([\w/.]+)(.*?)```", manual, re.S | re.M)
    assert len(examples) == manual.count("```python")
    steps = [(name, code.replace(f"\n{indent}", "\n")) for indent, name, code in examples]
    for name, code in steps[:2]:
        append(tmp_path / name, f"#{code}")
    python("manage.py", "migrate")
    python("manage.py", "makemigrations", "--check")
    python("manage.py", "shell", "-c", FIRST_PAGE)
    python("manage.py", "build_sitemaps", "--strict")
    port = free_port()
    with serving(port, tmp_path, variables):

        def get(url):
            with urlopen(f"http://127.0.0.1:{port}{urlsplit(url).path}") as response:
                return response.read()

        (shard,) = parse_sitemap_index(get("/sitemap.xml"))
        home, oak = parse_sitemap(get(shard.loc))
        assert (home.loc, home.images) == ("https://www.mysite.example/", [])
        assert oak.loc == "https://www.mysite.example/oak/"
        (image,) = oak.images
        assert image.loc == "https://www.mysite.example/media/images/oak.max-1600x1600.png"
        assert get(image.loc).startswith(b"\x89PNG")

    for name, code in steps[2:]:
        append(tmp_path / name, f"#{code}")
    append(settings, FOR_THE_TESTS_INSIDE)
    lines = urls.read_text().splitlines(keepends=True)
    lines = [line for line in lines if not re.search(r"import admin$|admin\.site", line)]
    urls.write_text("".join(lines))
    append(urls, "from django.conf.urls.i18n import i18n_patterns")
    append(urls, "urlpatterns[-1:] = i18n_patterns(urlpatterns[-1], prefix_default_language=False)")
    inside = sorted(INSIDE.glob("inside_*.py"))
    options = ["-c", os.devnull, "--confcutdir", INSIDE, "--basetemp", tmp_path / "tmp"]
    options += ["-p", "no:django", "-p", "no:cacheprovider"]
    python("-m", "pytest", *options, "-p", "tests.projects.wagtail_app.fixtures", *inside)
