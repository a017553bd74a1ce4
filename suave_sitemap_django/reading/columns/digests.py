"""A hash of fetched columns, the same in every process."""

import hashlib
import marshal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json


def digest_of(columns: Iterable[Sequence[Any]]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        form, data = _as_bytes(column)
        digest.update(f"{form} {len(column)} {len(data)} ".encode())
        digest.update(data)
    return digest.hexdigest()


def _as_bytes(column: Sequence[Any]) -> tuple[str, bytes]:
    """In the quickest form that keeps its values apart."""
    with suppress(TypeError, UnicodeError):
        joined = "\0".join(column)
        if joined.count("\0") < len(column):
            return "text", joined.encode()
    try:
        # From version 3 on, the bytes depend on reference counts.
        return "marshal", marshal.dumps(column, 2)  # type: ignore[arg-type]
    except ValueError:  # dates, UUIDs and the like
        return "json", to_json(column, fallback=str, bytes_mode="hex")
