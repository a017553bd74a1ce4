"""Where this installation keeps its shards. Nothing outside is ever deleted."""

import hashlib
import posixpath
import re
import secrets
from functools import cached_property

from django.db import connections
from django.utils.text import slugify

from ..conf import MAIN_SITE, SLUG_PATTERN, Site
from ..models.state import state_database
from ..sites import load_sites
from ..storage import DjangoStorageAdapter, open_storage, storage_failure
from .layout import File

# Cloud storages inflate a name that ends in .gz. The adapter's temporary file adds the rest.
_SUFFIX = ".xmlgz"
_OUR_NAME = re.compile(rf"{SLUG_PATTERN}\.([0-9]+)\.[0-9a-f]{{12}}\.xmlgz(?:\.[0-9a-f]{{8}}\.tmp)?")


def installation() -> str:
    """Tells production from a staging site that shares its bucket and a copy of its database."""
    main = load_sites()[MAIN_SITE]
    database = connections[state_database()].settings_dict
    service = database["OPTIONS"].get("service")
    parts = [main.base_url, database["NAME"], database["HOST"], database["PORT"], service]
    digest = hashlib.sha256("\n".join(str(part or "") for part in parts).encode()).hexdigest()
    return f"{slugify(re.sub('[.:]', '-', main.host))[:40]}-{digest[:12]}"


def is_ours(path: str) -> bool:
    folder, name = posixpath.split(path)
    return posixpath.basename(folder) == installation() and token_of(name) is not None


def token_of(name: str) -> int | None:
    """The lease token of the build that wrote a file; None if no build did."""
    ours = _OUR_NAME.fullmatch(name)
    return int(ours[1]) if ours else None


class Folder:
    def __init__(self, config: Site) -> None:
        self.alias = config.storage
        self.path = posixpath.join(config.prefix, installation())

    def put(self, section: str, token: int, data: bytes) -> str:
        path = f"{self.path}/{section}.{token}.{secrets.token_hex(6)}{_SUFFIX}"
        DjangoStorageAdapter(open_storage(self.alias)).write(path, data)
        return path

    def holds(self, file: File) -> bool:
        folder, name = posixpath.split(file.path)
        return (file.storage, folder) == (self.alias, self.path) and name in self.names

    @cached_property
    def names(self) -> set[str]:
        """What the folder held when first asked: one request, where exists() takes one a file."""
        try:
            return set(map(posixpath.basename, open_storage(self.alias).listdir(self.path)[1]))
        except FileNotFoundError:
            return set()
        except Exception as error:
            raise storage_failure(f"list {self.path}", error) from error
