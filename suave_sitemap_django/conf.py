"""The SUAVE_SITEMAP setting, read on each use."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from .core.errors import SitemapCode, SitemapError, describe
from .core.protocol import MAX_ENTRIES
from .core.urls import host_of, normalize_url

MAIN_SITE = "default"
NAME_PATTERN = "[A-Za-z0-9_-]{1,100}"
KEY_PATTERN = "[A-Za-z0-9-]{8,128}"
_NAME_RULE = "Use up to 100 letters, digits, '-' and '_'."


@dataclass(frozen=True)
class Mistake:
    number: int
    message: str
    hint: str


class ConfigurationError(SitemapError, ImproperlyConfigured):
    def __init__(self, *mistakes: Mistake) -> None:
        message = " ".join(f"{mistake.message} {mistake.hint}" for mistake in mistakes)
        super().__init__(SitemapCode.INVALID_CONFIGURATION, message)
        self.args = self.mistakes = mistakes


def _origin(value: str) -> str:
    url = normalize_url(value).removesuffix("/")
    if not re.fullmatch("https?://[^/?#]+", url):
        raise ValueError("it has more than a scheme and a host")
    return url


def _folder(value: str) -> str:
    if value.startswith("/") or "\\" in value or {".", ".."} & set(value.split("/")):
        raise ValueError("it is not a folder inside the storage")
    return "/".join(filter(None, value.split("/")))


class _Settings(BaseModel):
    model_config = ConfigDict(alias_generator=str.upper, extra="forbid", frozen=True, strict=True)


class IndexNowConfig(_Settings):
    key: str = Field(pattern=f"^{KEY_PATTERN}$")
    endpoint: Annotated[str, AfterValidator(normalize_url)] = "https://api.indexnow.org/indexnow"


class SiteConfig(_Settings):
    name: str = Field(alias="(name)")  # not a key that a project sets
    base_url: Annotated[str, AfterValidator(_origin)]
    sitemaps: str
    storage: str = "default"
    prefix: Annotated[str, AfterValidator(_folder)] = "sitemaps"
    rows_per_shard: int = Field(default=10_000, ge=1, le=MAX_ENTRIES)
    grace_seconds: float = Field(default=3600, ge=0)
    max_bad_rows: float = Field(default=0.1, ge=0, le=1)
    cache_seconds: int = Field(default=3600, ge=0)
    celery_wait_seconds: float = Field(default=120, gt=0)
    indexnow: IndexNowConfig | None = None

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
        """The project's Sitemap classes and instances, by name."""
        try:
            sections = dict(import_string(self.sitemaps).items())
        except Exception as error:
            message = f"SITEMAPS: cannot load a dict from {self.sitemaps!r} ({describe(error)})."
            raise ConfigurationError(Mistake(4, message, _HINTS["SITEMAPS"][1])) from error
        if mistakes := list(_section_mistakes(sections)):
            raise ConfigurationError(*mistakes)
        return sections


_HINTS = {
    "BASE_URL": (3, 'Give the scheme and host of the site, such as "https://shop.example".'),
    "SITEMAPS": (4, 'Give the dotted path of a dict, such as "shop.sitemaps.sitemaps".'),
    "STORAGE": (5, "Name an alias in STORAGES."),
    "PREFIX": (6, 'Give a relative folder, such as "sitemaps".'),
    "ROWS_PER_SHARD": (6, "Give a whole number from 1 to 50,000."),
    "GRACE_SECONDS": (6, "Give a number of seconds, 0 or more."),
    "MAX_BAD_ROWS": (6, "Give a share from 0 to 1, such as 0.1."),
    "CACHE_SECONDS": (6, "Give a whole number of seconds, 0 or more."),
    "CELERY_WAIT_SECONDS": (6, "Give a number of seconds above 0."),
    "INDEXNOW": (9, 'Give {"KEY": 8 to 128 letters, digits or dashes}, and optionally "ENDPOINT".'),
}
_SITES_HINT = 'Give each further site a name and a host of its own: {"de": {"BASE_URL": ...}}.'


def load_sites() -> dict[str, SiteConfig]:
    """Every site by name, the main one first."""
    given = getattr(settings, "SUAVE_SITEMAP", None)
    if not isinstance(given, Mapping):
        hint = 'Add SUAVE_SITEMAP = {"BASE_URL": ..., "SITEMAPS": ...} to the settings.'
        raise ConfigurationError(Mistake(1, "SUAVE_SITEMAP is missing or is not a dict.", hint))
    shared = {key: value for key, value in given.items() if key != "SITES"}
    sites = {MAIN_SITE: _load_site(MAIN_SITE, shared, "SUAVE_SITEMAP")}
    further = given.get("SITES", {})
    if not isinstance(further, Mapping):
        raise ConfigurationError(Mistake(8, "SITES is not a dict.", _SITES_HINT))
    for name, overrides in further.items():
        where = f"SITES[{name!r}]"
        if not _is_name(name) or name.lower() in map(str.lower, sites):
            raise ConfigurationError(Mistake(8, f"{where} has a bad or taken name.", _NAME_RULE))
        if not isinstance(overrides, Mapping):
            raise ConfigurationError(Mistake(8, f"{where} is not a dict.", _SITES_HINT))
        site = _load_site(name, {**shared, **overrides}, where)
        if any(site.host == other.host for other in sites.values()):
            raise ConfigurationError(Mistake(8, f"{where} repeats {site.host}.", _SITES_HINT))
        sites[name] = site
    return sites


def _load_site(name: str, keys: dict[str, Any], where: str) -> SiteConfig:
    try:
        return SiteConfig.model_validate({**keys, "(name)": name})
    except ValidationError as error:
        mistakes = [_mistake(where, each["loc"], each["msg"]) for each in error.errors()]
        raise ConfigurationError(*mistakes) from None


def _mistake(where: str, path: tuple[object, ...], reason: str) -> Mistake:
    key = str(path[0])
    where += "".join(f"[{step!r}]" for step in path)
    if key in _HINTS:
        number, hint = _HINTS[key]
        return Mistake(number, f"{where}: {reason.removeprefix('Value error, ')}.", hint)
    keys = [*_HINTS, "SITES"]
    close = [near for near in difflib.get_close_matches(key.upper(), keys, n=1) if near != key]
    hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
    return Mistake(2, f"{where} is not a setting here.", hint)


def _is_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(NAME_PATTERN, name) is not None


def _section_mistakes(sections: dict[Any, Any]) -> Iterator[Mistake]:
    taken = set()
    for name, sitemap in sections.items():
        if not _is_name(name):
            yield Mistake(7, f"{name!r} cannot be the name of a section.", _NAME_RULE)
        elif name.lower() in taken:
            # MySQL and MariaDB would take the two for one.
            yield Mistake(7, f"Section {name!r} differs from another only by case.", "Rename it.")
        elif not hasattr(sitemap, "get_urls") and (
            isinstance(sitemap, type) or not callable(sitemap)
        ):
            yield Mistake(7, f"Section {name!r} is not a Sitemap.", "Give a class or an instance.")
        taken.add(str(name).lower())
