"""Which exclusions cover a page, and which pages an exclusion takes out."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from django.contrib.contenttypes.models import ContentType
from django.db.models import Model, QuerySet
from django.utils.translation import gettext

from ..building.excluded import Exclusions, excluded_object, languages_of, object_name
from ..building.record import recent_builds
from ..common.pages import RowRef
from ..conf.patterns import Pattern, Patterns, host_fits, near_misses_of, parse_pattern
from ..conf.settings import ConfigurationError, Site
from ..core import SitemapError
from ..models import Exclusion
from ..models.family import content_types_of, key_as_text
from ..models.state import state_database
from ..published.site import PublishedSite
from .health import running_watcher
from .searching import read_each, shards_of_site
from .viewer import Link, NamedObject, Viewer

COUNTING_SECONDS = 10
_EXAMPLES = 5


def stored_exclusions() -> QuerySet[Exclusion]:
    return Exclusion.objects.using(state_database()).order_by("pk")


def exclusions_of_object(instance: Model) -> QuerySet[Exclusion]:
    model = instance._meta.model
    keys = {str(instance.pk), key_as_text(model, instance.pk)}
    return stored_exclusions().filter(content_type__in=content_types_of(model), object_id__in=keys)


def exclusions_at(site: Site, urls: Sequence[str], loaded: Exclusions) -> list[Exclusion]:
    """Find what is on record as leaving out any of these URLs. One from the settings has no key."""
    recorded = loaded.recorded_urls(site.name)
    owners = {name for name, own in recorded.items() if not own.isdisjoint(urls)}
    found = []
    for each in [*stored_exclusions(), *(Exclusion(pattern=text) for text in site.exclude)]:
        if each.content_type_id is None:
            if Patterns(_valid(each.pattern)).matching(urls):
                found.append(each)
        elif owners and (target := excluded_object(each.content_type_id, each.object_id)):
            model, key = target
            if object_name(RowRef(model._meta.label, key)) in owners:
                found.append(each)
    return found


def name_of_object(exclusion: Exclusion, viewer: Viewer) -> NamedObject | None:
    """Name the object that is left out. A pattern has none."""
    if exclusion.content_type_id is None:
        return None
    model = ContentType.objects.get_for_id(exclusion.content_type_id).model_class()
    return viewer.name(model, exclusion.object_id) if model else NamedObject(str(exclusion))


def search_exclusions(rows: QuerySet[Exclusion], text: str, viewer: Viewer) -> QuerySet[Exclusion]:
    """Keep the exclusions that show all these words, however they are encoded."""
    words, found = unquote(text).casefold().split(), []
    if not words:
        return rows
    for each in rows:
        named = name_of_object(each, viewer)
        shown = f"{named.name if named else unquote(each.pattern)} {each.reason} {each.author}"
        if all(word in shown.casefold() for word in words):
            found.append(each.pk)
    return rows.filter(pk__in=found)


def _valid(text: str) -> list[Pattern]:
    with suppress(ValueError):  # code may have stored a bad pattern
        return [parse_pattern(text)]
    return []


@dataclass(frozen=True)
class PatternPreview:
    pattern: str
    leaving: int
    """How many pages it takes out that nothing else does."""
    returning: int
    """How many pages only the pattern that it replaces has kept out."""
    examples: list[Link]
    """Of those that leave."""
    near_miss: Link | None
    """If it matches no page: one that it would match with another final slash or language."""
    is_complete: bool


def preview_pattern(text: str, replaces: str = "") -> PatternPreview:
    """Search the files as they were read for a pattern. Raise ValueError if it is not valid."""
    pattern, old = parse_pattern(text), _valid(replaces)
    exclusions, deadline = Exclusions(), time.monotonic() + COUNTING_SECONDS
    leaving: set[str] = set()
    returning: set[str] = set()
    near_miss, matches_any, is_complete = "", False, True
    try:
        sites = _sites_concerned([pattern, *old])
    except ConfigurationError:  # a page can be left out all the same
        sites, is_complete = [], False
    for site in sites:
        others = (
            exclusions.of_site(site).all.difference(old).union(map(parse_pattern, site.exclude))
        )
        by_new, by_old, by_others = Patterns([pattern]), Patterns(old), Patterns(others)
        nearly = Patterns(near_misses_of(pattern, languages_of(site)))
        files = [shard.read for _, shard in shards_of_site(site)]
        unread = len(files)
        for file in read_each(files):
            if not isinstance(file, SitemapError):
                unread -= 1
                urls = file.urls
                now, before = by_new.matching(urls), by_old.matching(urls)
                out_anyway = by_others.matching(list(now ^ before))
                leaving |= now - before - out_anyway
                returning |= before - now - out_anyway
                matches_any = matches_any or bool(now)
                if not (matches_any or near_miss):
                    near_miss = min(nearly.matching(urls), default="")
            if time.monotonic() >= deadline:
                break
        is_complete = is_complete and not unread
        if time.monotonic() >= deadline:
            is_complete = False
            break
    examples = list(map(Link, sorted(leaving)[:_EXAMPLES]))
    nearest = Link(near_miss) if near_miss and not matches_any else None
    return PatternPreview(text, len(leaving), len(returning), examples, nearest, is_complete)


def _sites_concerned(patterns: Sequence[Pattern]) -> list[Site]:
    return [
        site
        for site in (published.site for published in PublishedSite.all())
        if any(host_fits(p.host, host) for p in patterns for host in (site.host, *site.other_hosts))
    ]


def when_it_takes_effect() -> str:
    """Say when an exclusion that was just saved or deleted reaches the sitemap."""
    if running_watcher(recent_builds()):
        return gettext("The watcher will update the sitemap in a moment.")
    return gettext("The sitemap stays as it is until the next build.")
