"""All that is known of Wagtail and django-cms. What it does not recognize is read as any class."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from django.contrib.contenttypes.models import ContentType
from django.db.models import TextField
from django.db.models.functions import Cast, Coalesce

from ..common.pages import Failure
from ..compat import querysets
from ..compat.urlconf import is_reverse_patched, patterns_of
from .inference.functions import Obstacle, module_of
from .inference.hooks import check_hooks, member, own_hook
from .rows import Rows, each_guarded

_WAGTAIL = ("wagtail.contrib.sitemaps", "Sitemap")
_DJANGO_CMS = ("cms.sitemaps", "CMSSitemap")
_WAGTAIL_VERSIONS = (7, 8)
_LISTING = ("_urls", "translated_iterator", "prefetch_translated_objects", "get_translations")
_URL_METHODS = ("get_sitemap_urls", "get_full_url", "get_url_parts")
_ROOT_METHODS = ("_get_site_root_paths", "_get_relevant_site_root_paths")
_URL_FIELDS = ("url_path", "last_published_at", "latest_revision_created_at", "translation_key")
_GROUP = Cast("translation_key", TextField())  # making a UUID takes longer than all the rest
_SLUGS = re.compile(r"(?:[\w-]+/)+")
_ANY_SLUG = "any-page-of-this-site"


def _if_imported(module: str, name: str) -> tuple[type, ...]:
    # A class that the project has not imported cannot be a base of its section.
    found = getattr(sys.modules.get(module), name, None)
    return (found,) if found else ()


def classes() -> tuple[type, ...]:
    return _if_imported(*_WAGTAIL) + _if_imported(*_DJANGO_CMS)


def is_wagtails(kind: type) -> bool:
    return issubclass(kind, _if_imported(*_WAGTAIL))


def only_stores_the_site(kind: type) -> bool:
    """Tell whether it is django-cms's, in a version whose get_urls() just sets `self.site`."""
    for base in _if_imported(*_DJANGO_CMS):
        if issubclass(kind, base) and (get_urls := vars(base).get("get_urls")):
            names = getattr(getattr(get_urls, "__code__", None), "co_names", ())
            return set(names) == {"site", "super", "get_urls"}
    return False


def only_switches_the_language(methods: Iterable[object], model: object) -> bool:
    """Tell whether all are django-cms's own, and so leave the URLconf and the prefix alone."""
    called = [*methods, getattr(model, "get_absolute_url", None)]
    return all(module_of(each).startswith("cms.") for each in called)


def _is_wagtails_code(owner: object, name: str) -> bool:
    """Tell whether a method is neither overridden nor patched. An older version may lack it."""
    method = getattr(owner, name, None)
    return method is None or module_of(method).startswith("wagtail.")


def leaves_its_urls_to_wagtail(sitemap: object) -> bool:
    return (
        is_wagtails(type(sitemap))
        and sys.modules["wagtail"].VERSION[0] in _WAGTAIL_VERSIONS
        and all(_is_wagtails_code(sitemap, name) for name in _LISTING)
    )


def gives_pages(items: Rows) -> bool:
    """Tell whether a queryset gives pages, or their specific instances, and does no more."""
    return (
        hasattr(items.model, "get_sitemap_urls")
        and (querysets.yields_its_model(items) or getattr(items, "is_specific", False))
        and not own_hook(type(items), querysets.QUERYSET_HOOKS)
    )


class WagtailPages:
    """Gives the dicts of each page's get_sitemap_urls()."""

    def __init__(self, sitemap: Any, items: Rows, needs_instances: bool) -> None:
        self._sitemap = sitemap
        self._model = items.model
        self._db = items.db
        self._has_links = sitemap.alternates and hasattr(sitemap, "get_translations")
        self._reasons: dict[int, str] = {}
        """For each content type, why its pages need instances."""
        self._spellings: dict[str, tuple[str, str] | None] = {}
        if needs_instances:
            self.obstacle = "images() or videos() takes each page's instance"
        elif not _has_wagtails_route():
            self.obstacle = "its pages are not served by wagtail.urls"
        else:
            self.obstacle = _why_instances(self._model)
            """Why every page needs its instance."""

    def select(self, rows: Rows) -> Rows:
        if self.obstacle:
            return rows.values_list("pk")
        lastmod = Coalesce("last_published_at", "latest_revision_created_at")
        return rows.values_list("pk", "content_type", "url_path", lastmod, _GROUP)

    def why_instances(self, content_type: int) -> str:
        if content_type not in self._reasons:
            model = ContentType.objects.db_manager(self._db).get_for_id(content_type).model_class()
            self._reasons[content_type] = _why_instances(model or self._model)
        return self._reasons[content_type]

    def urls_from_columns(self, items: Rows, rows: Sequence[Any]) -> dict[object, dict[str, Any]]:
        """Return the dict of each of these selected rows that needs no instance, by its key."""
        rows = [] if self.obstacle else [row for row in rows if not self.why_instances(row[1])]
        if not rows:
            return {}
        roots = self._model(url_path="")._get_site_root_paths(self._sitemap.request)
        root_paths = sorted({root.root_path for root in roots}, key=len, reverse=True)
        links: dict[str, list[dict[str, Any]]] = defaultdict(list)
        with_own_urls = set()
        if self._has_links:
            own = items.filter(pk__gte=rows[0][0], pk__lte=rows[-1][0]).order_by()
            model = self._model.get_translation_model()
            versions = model.objects.filter(translation_key__in=own.values("translation_key"))
            columns = "content_type", "url_path", "locale__language_code"
            found = versions.live().public().values_list(*columns, _GROUP)
            for content_type, path, code, group in found:
                links[group].append({"location": self._url(path, root_paths), "lang_code": code})
                if self.why_instances(content_type):
                    with_own_urls.add(group)
        urls: dict[object, dict[str, Any]] = {}
        for key, _, path, lastmod, group in rows:
            if group not in with_own_urls:
                urls[key] = {"location": self._url(path, root_paths), "lastmod": lastmod}
                if len(links.get(group, ())) > 1:
                    urls[key]["alternates"] = links[group]
        return urls

    def _url(self, path: str, root_paths: Sequence[str]) -> str | None:
        """Return a page's URL. Below one root they differ only in their slugs, so ask just once."""
        for root in root_paths:
            if path.startswith(root):
                if root not in self._spellings:
                    example = self._ask(f"{root}{_ANY_SLUG}/") or ""
                    start, slug, end = example.rpartition(_ANY_SLUG)
                    self._spellings[root] = (start, end) if slug else None
                spelling = self._spellings[root]
                if spelling and _SLUGS.fullmatch(path, len(root)):
                    slugs = path[len(root) : -1]
                    return spelling[0] + (slugs if slugs.isascii() else quote(slugs)) + spelling[1]
                break
        return self._ask(path)

    def _ask(self, path: str) -> str | None:
        url: str | None = self._model(url_path=path).get_full_url(self._sitemap.request)
        return url

    def urls_from_instances(self, pages: list[Any]) -> dict[object, list[Any] | Failure]:
        if self._has_links and pages:
            self._sitemap.prefetch_translated_objects(pages)
        request = self._sitemap.request
        found = each_guarded(lambda page: list(map(dict, page.get_sitemap_urls(request))), pages)
        return {page.pk: urls for page, urls in zip(pages, found, strict=True)}


def _has_wagtails_route() -> bool:
    """Tell whether pages are reversed with Wagtail's own pattern, which takes any slugs."""
    regexes = [pattern.regex for pattern in patterns_of("wagtail_serve")]
    own = getattr(sys.modules.get("wagtail.urls"), "serve_pattern", "").removeprefix("^")
    return bool(own) and not is_reverse_patched() and all(each.endswith(own) for each in regexes)


def _why_instances(model: Any) -> str:
    """Say why a page type's URLs cannot be told from its columns, or return ""."""
    for name in (*_URL_METHODS, *_ROOT_METHODS):
        if not _is_wagtails_code(model, name):
            return f"{model.__name__} has its own {name}()"
    for name in _URL_FIELDS:
        if not querysets.is_plain_attribute(member(model, name), model._meta.get_field(name)):
            return f"{model.__name__}.{name} has a descriptor of its own"
    try:
        used = {*_URL_FIELDS, *_URL_METHODS, *_ROOT_METHODS, "locale", "locale_id"}
        check_hooks(model, used, may_defer=False, trusted=("wagtail", "modelcluster"))
    except Obstacle as obstacle:
        return str(obstacle)
    return ""
