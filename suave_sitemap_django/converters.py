"""Path converters that match only what is ours, so that other patterns get the rest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django import db
from django.core.exceptions import SynchronousOnlyOperation
from django.urls.converters import StringConverter

from .conf import KEY_PATTERN, SLUG_PATTERN, ConfigurationError
from .models import Shard
from .sites import load_sites


class SectionConverter(StringConverter):
    regex = SLUG_PATTERN

    def to_python(self, value: str) -> str:
        with suppress(ConfigurationError):
            if any(value in site.sections() for site in load_sites().values()):
                return value
        # A section that has left the settings stays in the index until the next full build.
        with suppress(db.Error):
            if _is_published(value):
                return value
        raise ValueError(value)


class NumberConverter(StringConverter):
    regex = "[1-9][0-9]{0,8}"


class KeyConverter(StringConverter):
    regex = KEY_PATTERN

    def to_python(self, value: str) -> str:
        with suppress(ConfigurationError):
            if any(site.indexnow and site.indexnow.key == value for site in load_sites().values()):
                return value
        raise ValueError(value)


def _is_published(section: str) -> bool:
    shards = Shard.objects.filter(section__name=section)

    def exists_on_own_connection() -> bool:
        try:
            return shards.exists()
        finally:
            db.connections.close_all()

    try:
        return shards.exists()
    except SynchronousOnlyOperation:  # under ASGI, URLs are resolved in the event loop
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(exists_on_own_connection).result()
