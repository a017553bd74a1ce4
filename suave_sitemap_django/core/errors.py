"""The one exception that the package raises, and its codes."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any


class SitemapCode(StrEnum):
    INVALID_URL = "SITEMAP.INVALID_URL"
    INVALID_PRIORITY = "SITEMAP.INVALID_PRIORITY"
    INVALID_CHANGE_FREQ = "SITEMAP.INVALID_CHANGE_FREQ"
    INVALID_DATE = "SITEMAP.INVALID_DATE"
    INVALID_HREFLANG = "SITEMAP.INVALID_HREFLANG"
    INVALID_ARGUMENT = "SITEMAP.INVALID_ARGUMENT"
    IMAGE_VALIDATION_FAILED = "SITEMAP.IMAGE_VALIDATION_FAILED"
    VIDEO_VALIDATION_FAILED = "SITEMAP.VIDEO_VALIDATION_FAILED"
    NEWS_VALIDATION_FAILED = "SITEMAP.NEWS_VALIDATION_FAILED"
    TOO_LARGE = "SITEMAP.TOO_LARGE"
    EMPTY = "SITEMAP.EMPTY"
    ALREADY_FINALIZED = "SITEMAP.ALREADY_FINALIZED"
    INCREMENTAL_ROLLOVER_FAILED = "SITEMAP.INCREMENTAL_ROLLOVER_FAILED"
    COMPRESSION_FAILED = "SITEMAP.COMPRESSION_FAILED"
    PARSE_FAILED = "SITEMAP.PARSE_FAILED"

    # The rest come from the Django app.
    INVALID_CONFIGURATION = "SITEMAP.INVALID_CONFIGURATION"
    BUILD_IN_PROGRESS = "SITEMAP.BUILD_IN_PROGRESS"
    SECTION_FAILED = "SITEMAP.SECTION_FAILED"
    TOO_MANY_BAD_ROWS = "SITEMAP.TOO_MANY_BAD_ROWS"
    SHRANK = "SITEMAP.SHRANK"
    EMPTIED = "SITEMAP.EMPTIED"
    MORE_BAD_ROWS = "SITEMAP.MORE_BAD_ROWS"
    WITHHELD = "SITEMAP.WITHHELD"
    BUILD_FAILED = "SITEMAP.BUILD_FAILED"
    BUILD_STOPPED = "SITEMAP.BUILD_STOPPED"
    WATCHER_FAILED = "SITEMAP.WATCHER_FAILED"
    WATCHER_STOPPED = "SITEMAP.WATCHER_STOPPED"
    EDITS_WAITING = "SITEMAP.EDITS_WAITING"
    FILE_MISSING = "SITEMAP.FILE_MISSING"
    NOT_SERVED = "SITEMAP.NOT_SERVED"
    EXPORT_FAILED = "SITEMAP.EXPORT_FAILED"
    STORAGE_FAILED = "SITEMAP.STORAGE_FAILED"
    WORKER_FAILED = "SITEMAP.WORKER_FAILED"
    ROW_FAILED = "SITEMAP.ROW_FAILED"
    FOREIGN_HOST = "SITEMAP.FOREIGN_HOST"
    SIGNED_URL = "SITEMAP.SIGNED_URL"
    UNKNOWN_KEYS = "SITEMAP.UNKNOWN_KEYS"
    DUPLICATE_URL = "SITEMAP.DUPLICATE_URL"
    ONE_WAY_HREFLANG = "SITEMAP.ONE_WAY_HREFLANG"
    SITE_FAILED = "SITEMAP.SITE_FAILED"
    STALE = "SITEMAP.STALE"
    LOST_URL = "SITEMAP.LOST_URL"
    LOST_TAG = "SITEMAP.LOST_TAG"
    NOT_COMPARED = "SITEMAP.NOT_COMPARED"
    PAGE_FAILED = "SITEMAP.PAGE_FAILED"
    PAGE_REDIRECTS = "SITEMAP.PAGE_REDIRECTS"
    NOINDEX = "SITEMAP.NOINDEX"
    NOT_CANONICAL = "SITEMAP.NOT_CANONICAL"
    DISALLOWED = "SITEMAP.DISALLOWED"


class SitemapError(Exception):
    """A failure with a code. It is no ValueError, so pydantic passes it on from a validator."""

    def __init__(
        self, code: SitemapCode, message: str, context: dict[str, Any] | None = None
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.context = context or {}

    def __str__(self) -> str:
        return self.message


Reporter = Callable[[SitemapError], None]


def describe(error: BaseException) -> str:
    """Return the error's message, with its type unless it is one of ours."""
    if isinstance(error, SitemapError):
        return error.message
    return f"{type(error).__name__}: {error}"


def excerpt(value: object) -> str:
    """Quote a value for a message, which must stay short whatever the value holds."""
    text = repr(value[:120] if type(value) is str else value)
    return text if len(text) <= 120 else f"{text[:117]}..."
