"""Runs the recipes of docs/sites.md, and Wagtail's for several sites, as they are printed."""

import gzip
import re
import sys
from types import ModuleType
from urllib.parse import urlsplit

from django.test import Client

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from tests.support.needs import ROOT


def module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)
    return sys.modules[name]


def recipe(heading):
    """The block whose first line holds `heading`, as the module sitemap_sites."""
    text = "".join((ROOT / "docs" / page).read_text() for page in ("sites.md", "wagtail.md"))
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    (code,) = (block for block in blocks if heading in block.partition("\n")[0])
    loaded = module("sitemap_sites")
    exec(code, vars(loaded))
    return loaded


def listed_on(host):
    client = Client(headers={"host": host})
    index = client.get("/sitemap.xml")
    if index.status_code != 200:
        return index.status_code
    shards = [client.get(urlsplit(entry.loc).path) for entry in parse_sitemap_index(index.content)]
    return [url.loc for shard in shards for url in parse_sitemap(gzip.decompress(shard.content))]
