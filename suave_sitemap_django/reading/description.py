"""What a section's class overrides and sets, which decides how it is read."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.utils import translation

from ..common.pages import guarded
from ..compat.querysets import LISTING_HOOKS, PAGING_HOOKS, ROW_HOOKS
from ..conf.settings import Site
from ..core.protocol import MAX_ENTRIES
from . import cms
from .declarations import NewsSitemap, QuerySetSitemap, StaticSitemap
from .inference.functions import is_djangos_own
from .inference.hooks import changes_its_section
from .rows import items_of
from .sections import instantiate, model_rows, with_methods
from .templates import template_of

# In the order in which Django calls them.
ATTRIBUTES = ("location", "priority", "lastmod", "changefreq")
ROW_METHODS = (*ATTRIBUTES, "images", "videos", "get_languages_for_item")


class Description:
    """Our instance of a section, its items, and all that is worked out about its class."""

    def __init__(self, section: object, site: Site) -> None:
        self.site = site
        self.new_instance: Callable[[], Any] = partial(instantiate, section, site)
        self.sitemap = self.new_instance()
        self._describe_class()
        self.items = self._call_items()
        # Only now, since items() may activate a language or set an attribute.
        self._read_attributes()

    def _describe_class(self) -> None:
        sitemap, kind = self.sitemap, type(self.sitemap)
        self.is_news = isinstance(sitemap, NewsSitemap)
        self.template = template_of(sitemap, self.site)
        self.has_own_paginator = self.overrides(*PAGING_HOOKS)
        self.has_own_listing = self.overrides(*LISTING_HOOKS, besides=cms.classes())
        """Whether get_urls() is the project's, and neither Django's nor that of a CMS."""
        helpers = (*ROW_HOOKS, "get_domain", "get_protocol")
        changes = partial(changes_its_section, sitemap)
        self.changers = changers = list(filter(changes, (*ROW_METHODS, *helpers)))
        """The methods that change the section, and so may depend on the rows that came before."""
        listing = LISTING_HOOKS if self.has_own_listing else ()
        self.get_urls_stores = any(map(changes, (*listing, *helpers)))
        """Whether get_urls(), or a helper of it, stores something that a method may need."""

        is_batched = getattr(sitemap, "batched", None)
        harmless = cms.classes() if cms.only_stores_the_site(kind) else ()
        self.has_djangos_pages = not self.overrides(*LISTING_HOOKS, *PAGING_HOOKS, besides=harmless)
        # With i18n its pages hold pairs of an item and a language, and it may choose among them.
        pages_differ = self.has_own_paginator and (getattr(sitemap, "i18n", False) or is_batched)
        self.needs_get_urls = bool(
            not isinstance(sitemap, Sitemap)
            or self.overrides(*LISTING_HOOKS, *ROW_HOOKS, besides=harmless)
            or pages_differ
            or changers
            or self.template
            or self.is_news
        )
        if is_batched is None and not (self.has_own_listing or self.has_own_paginator or changers):
            is_batched = not self.template or self.template.treats_rows_alone()
        self.needs_real_pages = self.needs_get_urls and not is_batched
        """Whether get_urls() may count, sort, truncate or cache, so that no batch will do."""

    def overrides(self, *names: str, besides: tuple[type, ...] = ()) -> bool:
        """Tell whether the section, a base class or a patch replaces one of Sitemap's members."""
        if not all(is_djangos_own(vars(Sitemap)[name]) for name in names):
            return True
        known = (Sitemap, QuerySetSitemap, StaticSitemap, *besides)
        owners = [self.sitemap, *(base for base in type(self.sitemap).__mro__ if base not in known)]
        return any(name in getattr(owner, "__dict__", ()) for owner in owners for name in names)

    def _call_items(self) -> Any:
        if self.is_news:
            return model_rows(self.sitemap.items())
        if self.needs_real_pages:
            # A Failure if items() works only inside get_urls(), or the class has none.
            with translation.override(translation.get_language()):
                return guarded(items_of, self.new_instance())
        if self.needs_get_urls or self.has_own_paginator:
            self.sitemap = with_methods(self.sitemap)
        if self.has_own_paginator and not self.needs_get_urls:
            return getattr(self.sitemap.paginator, "object_list", None)
        return items_of(self.sitemap)

    def _read_attributes(self) -> None:
        def given(name: str, default: object = None) -> Any:
            return getattr(self.sitemap, name, default)

        self.language = translation.get_language() or settings.LANGUAGE_CODE
        self.protocol = str(given("protocol") or self.site.protocol)
        self.origin = f"{self.protocol}://{self.site.domain}"
        self.limit = int(given("limit") or MAX_ENTRIES)
        self.infer_columns = bool(given("infer_columns", True))
        self.i18n = bool(given("i18n"))
        self.chooses_languages = self.i18n and self.overrides("get_languages_for_item")
        self.pages_per_row = len(given("languages") or settings.LANGUAGES) if self.i18n else 1
        """The most that a row is taken to give, when batches are sized."""
        is_wagtails = cms.is_wagtails(type(self.sitemap))
        self.lists_translations = bool(given("alternates")) if is_wagtails else self.i18n
        """Whether its alternates are the section's own entries, in other languages."""
        self.cache_seconds: int | None = given("cache_seconds")
        seconds = self.cache_seconds
        if not (seconds is None or (type(seconds) is int and 0 <= seconds < 2**31)):
            raise ValueError(f"cache_seconds must be a whole number of seconds, not {seconds!r}")
