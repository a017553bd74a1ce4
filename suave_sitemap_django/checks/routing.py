"""Checks that our URLs are where crawlers and the project expect them."""

import re
from collections.abc import Iterator

from django.conf import settings
from django.core.checks import CheckMessage
from django.urls import NoReverseMatch, get_script_prefix, reverse

from ..compat.routed_views import routed_views
from ..conf import Site, slug_of
from ..context import urls_of
from ..published import INDEX_NAME, PublishedSite, section_index_name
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
            if site.export:
                return list(_check_export_url(site))
            return [warning(1, "The sitemap's URLs are not included.", _INCLUDE)]
        if path != get_script_prefix() + INDEX_NAME:
            covered = "a sitemap and an IndexNow key cover" if site.indexnow else "a sitemap covers"
            message = f"The index is at {path}, and {covered} only URLs below its own folder."
            return [warning(2, message, _INCLUDE)]
        return list(_check_taken_names(site))


def _check_export_url(site: Site) -> Iterator[CheckMessage]:
    root = PublishedSite(site, None).export_root
    if root == f"{site.base_url}/":
        return
    hint = "Serve the export at the root of BASE_URL, and leave out its URL."
    if root.startswith(f"{site.base_url}/"):
        message = f"The export is at {root}, and a sitemap covers only URLs below its own folder."
        yield warning(2, message, hint)
    elif site.indexnow:
        message = f"The export is at {root}, and IndexNow looks for its key on the site's own host."
        yield warning(2, message, f"{hint} Or include our URLs.")


def _check_taken_names(site: Site) -> Iterator[CheckMessage]:
    """Find the project's routes that have the name of a section's index or of its shards."""
    names = {slug_of(name): name for name in known_sections(site)}
    for view in routed_views():
        route = str(view)
        plain = re.sub(r"[\\^$]", "", route)
        for slug, name in names.items() if plain.startswith("sitemap-") else ():
            if re.match(rf"sitemap-{re.escape(slug)}-([<(]|\d+(\.|$))", plain):
                file = "a shard"
            elif plain == section_index_name(slug) and not view.is_old_view:  # ours replaces that
                file = "the index"
            else:
                continue
            message = f"The project's route {route!r} has the name of {file} of {name!r}."
            yield warning(5, message, "Only one of them can answer. Rename either.")
