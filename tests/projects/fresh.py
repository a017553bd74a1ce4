"""A project straight from `startproject`, with one model, that has followed the README."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import urlopen

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from tests.support.needs import ROOT

from .running import run, serving

MODEL = """
from django.db import models

class Product(models.Model):
    slug = models.SlugField()

    def get_absolute_url(self):
        return f"/products/{self.slug}/"
"""


def blocks_under(page, heading=""):
    """The code blocks of a page, from a heading to the next one."""
    text = (ROOT / page).read_text()
    text = text[text.index(f"# {heading}\n") :] if heading else text
    part = re.split(r"\n##+ ", text)[0]
    return re.findall(r"```\w+\n(.*?) *```", part, re.S)


def commands_in(block):
    return [shlex.split(line.strip(" $"), comments=True) for line in block.splitlines()]


@dataclass
class Project:
    folder: Path
    variables: dict = field(default_factory=lambda: {"PYTHONPATH": str(ROOT)})

    @classmethod
    def start(cls, folder):
        project = cls(folder)
        run("-m", "django", "startproject", "shop", folder)
        project.add('# settings.py\nINSTALLED_APPS += ["shop"]\n')
        project.add(f"# models.py\n{MODEL}")
        project.manage("makemigrations", "shop")
        for block in blocks_under("README.md"):
            if re.match(r"# \w+\.py", block):
                project.add(block)
        project.manage("migrate")
        project.sql("INSERT INTO shop_product (slug) VALUES ('stool')")
        return project

    def copy(self, folder):
        return Project(Path(shutil.copytree(self.folder, folder)))

    def add(self, block):
        """Appends code to the file that its first line names."""
        with (self.folder / "shop" / block.split()[1]).open("a") as file:
            file.write(f"\n{block}\n")

    def python(self, *arguments):
        return run(*arguments, cwd=self.folder, variables=self.variables)

    def manage(self, *command):
        return self.python("manage.py", *command)

    def shell(self, code):
        return self.manage("shell", "-v0", "-c", code)

    def sql(self, query):
        with closing(sqlite3.connect(self.folder / "db.sqlite3")) as db, db:
            return [row[0] for row in db.execute(query)]

    def serving(self, port):
        return serving(port, self.folder, self.variables)


def pages_at(index_url):
    """The pages that a crawler finds through an index."""
    with urlopen(index_url) as index:
        shards = parse_sitemap_index(index.read())
    pages = []
    for shard in shards:
        assert shard.loc.startswith(index_url.rpartition("/")[0])
        with urlopen(shard.loc) as response:
            pages += [url.loc for url in parse_sitemap(response.read())]
    return pages
