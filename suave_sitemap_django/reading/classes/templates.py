"""Finds the template of a section, and renders it as Django's view would."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.contrib import sitemaps as django_sitemaps
from django.template import TemplateDoesNotExist, loader
from django.utils import timezone

from ...conf import Site
from ...core.errors import SitemapError
from ...core.fields import clean_text
from ...core.rewriting import WholeEntry, iter_whole_entries
from ...pages import Failure, guarded
from ..declarations import QuerySetSitemap
from .adapters import SiteRequest
from .urls import UrlInfo

DEFAULT_NAME = "sitemap.xml"
_DJANGOS_OWN = Path(django_sitemaps.__file__).parent / "templates" / DEFAULT_NAME

_TAG = re.compile(r"\{[%{].*?[%}]\}", re.DOTALL)
_PLAIN_LOOP = re.compile(r"\{%-?\s*for\s+\w+\s+in\s+urlset\s*-?%\}")
_USES_URLSET = re.compile(r"\b(urlset|include|extends|load|import)\b")
# Of Django's language and of Jinja2's: what remembers earlier rows, or hides part of the source.
_MAY_SEE_OTHER_ROWS = re.compile(
    r"\b(urlset|forloop|loop|ifchanged|cycle|cycler|namespace|cache|include|extends|import)\b"
)


def template_of(sitemap: object) -> Any:
    """The one that it names, or the project's own sitemap.xml. None if it needs none."""
    if hasattr(sitemap, "template_name"):
        names = sitemap.template_name
        if not names:
            return None
        template = loader.select_template(names if isinstance(names, list | tuple) else [names])
    elif isinstance(sitemap, QuerySetSitemap):
        return None
    else:
        try:
            template = loader.get_template(DEFAULT_NAME)
        except TemplateDoesNotExist:
            return None
        if not any(map(_USES_URLSET.search, _tags_in(template))):
            return None  # a list written by hand, for a TemplateView
    return None if is_djangos_own(template) else template


def is_djangos_own(template: Any) -> bool:
    return Path(template.origin.name).resolve() == _DJANGOS_OWN.resolve()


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
        return Output(xml, self._site.base_url)

    def treats_rows_alone(self) -> bool:
        """Whether it is one plain loop, so that any batch of rows may stand for a real page."""
        tags = _tags_in(self._template)
        others = [tag for tag in tags if not _PLAIN_LOOP.fullmatch(tag)]
        if len(others) == len(tags) or any(map(_MAY_SEE_OTHER_ROWS.search, others)):
            return False
        fixed = guarded(self.render, [])  # every batch would repeat them
        return not (isinstance(fixed, Failure) or fixed.entries)
