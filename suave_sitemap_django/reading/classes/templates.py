"""Finds the template of a section, and renders it as Django's view would."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.contrib import sitemaps as django_sitemaps
from django.template import TemplateDoesNotExist, loader
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from ...conf import Site
from ...core.errors import SitemapError
from ...core.fields import clean_text
from ...core.markup import URLSET_END, URLSET_START
from ...core.rewriting import WholeEntry, iter_whole_entries
from ...pages import Failure, guarded
from ..declarations import QuerySetSitemap
from .adapters import SiteRequest
from .urls import UrlInfo

DEFAULT_NAME = "sitemap.xml"
_DJANGOS_OWN = Path(django_sitemaps.__file__).parent / "templates" / DEFAULT_NAME

_TAG = re.compile(r"\{[%{].*?[%}]\}", re.DOTALL)
_PLAIN_LOOP = re.compile(r"\{%-?\s*for\s+\w+\s+in\s+urlset\s*-?%\}")
_ELEMENT = re.compile(r"<\w")
_URLSET = re.compile(r"\burlset\b")
_HIDES_SOURCE = re.compile(r"\b(include|extends|load|import)\b")
# Of Django's language and of Jinja2's: what remembers earlier rows, or hides part of the source.
_MAY_SEE_OTHER_ROWS = re.compile(
    r"\b(urlset|forloop|loop|ifchanged|cycle|cycler|namespace|cache|include|extends|import)\b"
)


def template_of(sitemap: object, site: Site) -> Any:
    """The one that it names, or the project's own sitemap.xml. None if it needs none."""
    if hasattr(sitemap, "template_name"):
        names = sitemap.template_name
        if not names:
            return None
        choices = names if isinstance(names, list | tuple) else [names]
        template: Any = loader.select_template(choices)
        return None if _is_djangos_own(template.origin.name) else template
    override = None if isinstance(sitemap, QuerySetSitemap) else projects_override()
    return None if override is None or is_written_by_hand(override, site) else override


def projects_override() -> Any:
    """The project's own sitemap.xml, or None."""
    try:
        template: Any = loader.get_template(DEFAULT_NAME)
    except TemplateDoesNotExist:
        return None
    return None if _is_djangos_own(template.origin.name) else template


def is_written_by_hand(template: Any, site: Site) -> bool:
    """Whether it never looks at `urlset`, as a list for a TemplateView does not."""
    tags = _tags_in(template)
    if any(map(_URLSET.search, tags)):
        return False
    if not any(map(_HIDES_SOURCE.search, tags)):
        return True
    was_read = False

    def urlset() -> list[UrlInfo]:
        nonlocal was_read
        was_read = True
        return []

    output = guarded(template.render, {"urlset": SimpleLazyObject(urlset)}, SiteRequest(site))
    return not (was_read or isinstance(output, Failure))


@lru_cache(maxsize=64)
def _is_djangos_own(path: str) -> bool:
    return Path(path).resolve() == _DJANGOS_OWN.resolve()


def _tags_in(template: Any) -> list[str]:
    source = getattr(template.template, "source", None)
    if source is None:  # Jinja2 keeps none
        jinja = template.backend.env
        source = jinja.loader.get_source(jinja, template.template.name)[0]
    return _TAG.findall(source)


class Output:
    """The entries that a template gave, and what was wrong with them."""

    def __init__(self, xml: str, origin: str) -> None:
        self.errors: list[SitemapError] = []
        zone = timezone.get_default_timezone()
        self.entries: list[WholeEntry] = list(
            iter_whole_entries(clean_text(xml), self.errors.append, zone, origin)
        )


class SectionTemplate:
    def __init__(self, template: Any, site: Site) -> None:
        self._template = template
        self._site = site
        self.name = str(template.origin.template_name)

    def render(self, urlset: Sequence[UrlInfo]) -> Output:
        """Raises what the template does, and SitemapError if its output is malformed."""
        xml = self._template.render({"urlset": list(urlset)}, SiteRequest(self._site))
        if not (urlset or _ELEMENT.search(xml)):  # all of it stands inside {% if urlset %}
            xml = URLSET_START + URLSET_END
        return Output(xml, self._site.base_url)

    def treats_rows_alone(self) -> bool:
        """Whether it is one plain loop, so that any batch of rows may stand for a real page."""
        tags = _tags_in(self._template)
        others = [tag for tag in tags if not _PLAIN_LOOP.fullmatch(tag)]
        if len(others) == len(tags) or any(map(_MAY_SEE_OTHER_ROWS.search, others)):
            return False
        fixed = guarded(self.render, [])  # every batch would repeat them
        return not (isinstance(fixed, Failure) or fixed.entries)
