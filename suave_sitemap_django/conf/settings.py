"""The keys of SUAVE_SITEMAP, and the frozen value that they make of one site."""

import difflib
import hashlib
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string
from django.utils.text import slugify
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ..core.addresses import host_of, is_path, normalize_url
from ..core.cleaning import clean_loc
from ..core.errors import SitemapCode, SitemapError, describe
from ..core.protocol import MAX_ENTRIES
from .patterns import parse_pattern

STARTED = time.time()
"""About when this process started: before any of the project's sitemaps were imported."""
MAIN_SITE = "default"
CHECKS_TAG = "suave_sitemap"
KEY_PATTERN = "[A-Za-z0-9-]{8,128}"
SLUG_PATTERN = r"[A-Za-z0-9_-]{1,100}(?:\.[0-9a-f]{16})?"
_LONGEST_HOST = 253
_PLAIN_NAME = re.compile("[A-Za-z0-9_-]{1,100}")


def mistake(number: int, message: str, hint: str) -> checks.Error:
    """Return a mistake in the settings, as `manage.py check` reports it."""
    return checks.Error(message, hint, id=f"{CHECKS_TAG}.E{number:03}")


class ConfigurationError(SitemapError, ImproperlyConfigured):
    def __init__(self, *mistakes: checks.Error) -> None:
        message = " ".join(f"{each.msg} {each.hint}" for each in mistakes)
        super().__init__(SitemapCode.INVALID_CONFIGURATION, message)
        self.args = self.mistakes = mistakes


def _origin(value: str) -> str:
    url = normalize_url(value).removesuffix("/")
    if not re.fullmatch("https?://[^/?#]+", url):
        raise ValueError("it has more than a scheme and a host")
    if len(host_of(url)) > _LONGEST_HOST:
        raise ValueError(f"its host is longer than {_LONGEST_HOST} characters")
    return url


def _folder(value: str) -> str:
    if value.startswith("/") or "\\" in value or {".", ".."} & set(value.split("/")):
        raise ValueError("it is not a folder inside the storage")
    return "/".join(filter(None, value.split("/")))


def _folder_url(value: str) -> str:
    url = normalize_url(value)
    if {"?", "#"} & set(url):
        raise ValueError("it has a query or a fragment")
    return url.rstrip("/") + "/"


def _url_or_path(value: str) -> str:
    origin = "https://site.invalid" if is_path(value) else ""
    return clean_loc(origin + value).removeprefix(origin)


def _pattern(value: str) -> str:
    parse_pattern(value)
    return value


def _host(value: str) -> str:
    return host_of(_origin(value if "://" in value else f"https://{value}"))


class _Keys(BaseModel):
    model_config = ConfigDict(
        alias_generator=str.upper, extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )


K = TypeVar("K", bound=_Keys)


class IndexNowConfig(_Keys):
    key: str = Field(pattern=f"^{KEY_PATTERN}$")
    endpoint: Annotated[str, AfterValidator(normalize_url)] = "https://api.indexnow.org/indexnow"


class ExportConfig(_Keys):
    storage: str
    url: Annotated[str, AfterValidator(_folder_url)] | None = None


class ProjectKeys(_Keys):
    """The keys that only the main site takes."""

    sites: Mapping[Any, Any] | str = Field(default_factory=dict)
    watch: tuple[str, ...] = Field(default=(), strict=False)
    mail_admins: bool = True


class Site(_Keys):
    """One host, with all its settings."""

    name: str = Field(alias="(name)")  # not a key that a project sets
    base_url: Annotated[str, AfterValidator(_origin)]
    sitemaps: str
    storage: str | None = None
    prefix: Annotated[str, AfterValidator(_folder)] = "sitemaps"
    rows_per_shard: int = Field(default=10_000, ge=1, le=MAX_ENTRIES)
    grace_seconds: float = Field(default=60, ge=0)
    max_bad_rows: float = Field(default=0.5, ge=0, le=1)
    max_shrink: float = Field(default=0.5, ge=0, le=1)
    cache_seconds: int = Field(default=3600, ge=0)
    celery_wait_seconds: float = Field(default=120, gt=0)
    build_on_request: float | None = Field(default=None, ge=0)
    indexnow: IndexNowConfig | None = None
    export: ExportConfig | None = None
    extra_sitemaps: tuple[Annotated[str, AfterValidator(_url_or_path)], ...] = Field(
        default=(), strict=False
    )
    exclude: tuple[Annotated[str, AfterValidator(_pattern)], ...] = Field(default=(), strict=False)
    other_hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = Field(default=(), strict=False)
    urlconf: str | None = None
    context: str | None = None

    @property
    def host(self) -> str:
        return host_of(self.base_url)

    @property
    def protocol(self) -> str:
        return self.base_url.partition("://")[0]

    @property
    def domain(self) -> str:
        return self.base_url.partition("://")[2]

    def sections(self) -> dict[str, Any]:
        """Load the project's Sitemap classes and instances, by name. This may read a table."""
        try:
            given = import_string(self.sitemaps).items()
            sections = {str(name): sitemap for name, sitemap in given}
        except Exception as error:
            raise unloadable("SITEMAPS", self.sitemaps, error) from error
        mistakes = []
        for name, sitemap in sections.items():
            is_factory = callable(sitemap) and not isinstance(sitemap, type)
            if not (is_factory or hasattr(sitemap, "get_urls")):
                message = f"Section {name!r} is not a Sitemap."
                mistakes.append(mistake(7, message, "Give a class or an instance."))
        if mistakes:
            raise ConfigurationError(*mistakes)
        return sections


def slug_of(section: str) -> str:
    """Return a section's name in URLs. A stand-in has a dot, and so is never a plain name."""
    if _PLAIN_NAME.fullmatch(section):
        return section
    digest = hashlib.sha256(section.encode(errors="backslashreplace")).hexdigest()
    return f"{slugify(section.replace('.', '-'))[:80] or 'section'}.{digest[:16]}"


_SHARE = "Give a share from 0 to 1, such as 0.5."
HINTS = {
    "BASE_URL": (3, 'Give the scheme and host of the site, such as "https://shop.example".'),
    "SITEMAPS": (4, '"shop.sitemaps.sitemaps" would be the dict `sitemaps` in shop/sitemaps.py.'),
    "STORAGE": (5, "Name an alias in STORAGES, or give None for the database."),
    "PREFIX": (6, 'Give a relative folder, such as "sitemaps".'),
    "ROWS_PER_SHARD": (6, "Give a whole number from 1 to 50,000."),
    "GRACE_SECONDS": (6, "Give a number of seconds, 0 or more."),
    "MAX_BAD_ROWS": (6, _SHARE),
    "MAX_SHRINK": (6, _SHARE),
    "CACHE_SECONDS": (6, "Give a whole number of seconds, 0 or more."),
    "CELERY_WAIT_SECONDS": (6, "Give a number of seconds above 0."),
    "BUILD_ON_REQUEST": (6, "Give a number of seconds, 0 or more, or None."),
    "MAIL_ADMINS": (6, "Give True or False."),
    "SITES": (
        8,
        'Give each further site a name and a host of its own, {"de": {"BASE_URL": ...}}, '
        "or the dotted path of a callable that returns such a dict.",
    ),
    "INDEXNOW": (9, 'Give {"KEY": 8 to 128 letters, digits or dashes}, and optionally "ENDPOINT".'),
    "EXPORT": (12, 'Give {"STORAGE": an alias in STORAGES}, and optionally "URL".'),
    "WATCH": (13, 'Give a list such as ["shop.Product", "shop.Photo.product"].'),
    "EXTRA_SITEMAPS": (14, "Give a list of full URLs, or of paths that start with '/'."),
    "EXCLUDE": (16, 'Give a list of paths or full URLs, such as ["/search/*"].'),
    "OTHER_HOSTS": (17, 'Give a list of hosts, such as ["help.shop.example"].'),
    "URLCONF": (15, 'Give the dotted path of a URLconf, such as "shop.urls".'),
    "CONTEXT": (15, "Give the dotted path of a context manager that takes the site."),
}


def mistake_in(key: str, message: str) -> checks.Error:
    number, hint = HINTS[key]
    return mistake(number, message, hint)


def unloadable(key: str, path: str, cause: Exception) -> ConfigurationError:
    what = "a dict from " if key in {"SITEMAPS", "SITES"} else ""
    message = f"{key}: cannot load {what}{path!r} ({describe(cause)})."
    return ConfigurationError(mistake_in(key, message))


def validated(kind: type[K], keys: Mapping[str, Any], where: str) -> K:
    """Validate the keys that stand at `where` in the settings, or raise ConfigurationError."""
    try:
        return kind.model_validate(dict(keys))
    except ValidationError as error:
        mistakes = []
        for each in error.errors():
            found = _explain(where, each["type"], each["loc"], each["msg"])
            if found not in mistakes:
                mistakes.append(found)
        raise ConfigurationError(*mistakes) from None


def _explain(where: str, kind: str, path: tuple[object, ...], reason: str) -> checks.Error:
    """Turn one of pydantic's errors into ours. `path` leads to the value, from its key."""
    key = str(path[0])
    where += "".join(f"[{step!r}]" for step in path)
    is_unknown_key = kind == "extra_forbidden" and len(path) == 1
    if key in HINTS and not is_unknown_key:
        if key == "SITES":
            return mistake_in(key, "SITES is not a dict or a dotted path.")
        return mistake_in(key, f"{where}: {reason.removeprefix('Value error, ')}.")
    if key in HINTS:
        hint = "Only the main site takes it."
    elif close := difflib.get_close_matches(key.upper(), HINTS, n=1):
        hint = f"Did you mean {close[0]}?"
    else:
        hint = f"The keys are {', '.join(HINTS)}."
    return mistake(2, f"{where} is not a setting here.", hint)
