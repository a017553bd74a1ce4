"""Where files are kept: any Django storage, by default the database."""

from .adapter import DjangoStorageAdapter
from .database import DatabaseStorage

__all__ = ["DatabaseStorage", "DjangoStorageAdapter"]
