"""Whether our URLs are where crawlers and the project expect them."""

from collections.abc import Iterator

from django.conf import settings
from django.core.checks import CheckMessage
from django.urls import NoReverseMatch, URLResolver, get_resolver, get_script_prefix, reverse
from django.urls.resolvers import URLPattern

from ..conf import Site, slug_of
from ..context import urls_of
from ..published import INDEX_NAME
from .messages import warning
from .sections import known_sections

_INCLUDE = 'Add path("", include("suave_sitemap_django.urls")), outside i18n_patterns.'


def check_urls(site: Site) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    with urls_of(site):
        try:
            path = reverse("suave_sitemap:index")
        except NoReverseMatch:
            return [warning(1, "The sitemap's URLs are not included.", _INCLUDE)]
        if path != get_script_prefix() + INDEX_NAME:
            covered = "a sitemap and an IndexNow key cover" if site.indexnow else "a sitemap covers"
            message = f"The index is at {path}, and {covered} only URLs below its own folder."
            return [warning(2, message, _INCLUDE)]
        return list(_check_shadowed(site))


def _check_shadowed(site: Site) -> Iterator[CheckMessage]:
    starts = {f"sitemap-{slug_of(name)}-": name for name in known_sections(site)}
    for route in _routes(get_resolver(site.urlconf)):
        for start, name in starts.items():
            rest = route.removeprefix(start)
            if rest != route and (rest[:1] in ("<", "(") or rest.partition(".")[0].isdigit()):
                message = f"The project's route {route!r} has the name of a shard of {name!r}."
                yield warning(5, message, "Only one of them can answer. Rename either.")


def _routes(resolver: URLResolver, prefix: str = "") -> Iterator[str]:
    for entry in resolver.url_patterns:
        route = prefix + str(entry.pattern).removeprefix("^").replace("\\", "")
        if isinstance(entry, URLPattern):
            yield route
        else:
            yield from _routes(entry, route)
