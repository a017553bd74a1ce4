"""Finds what our parser would quietly repair, and a crawler need not."""

import re

from ..core.elements import split_name
from ..core.errors import Reporter, SitemapCode, SitemapError, excerpt
from ..core.protocol import SITEMAP_NS
from ..core.urls import is_encoded
from ..core.values import SitemapUrl

_FORMS = {
    "lastmod": re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?"),
    "changefreq": re.compile(r"[a-z]+"),
    "priority": re.compile(r"[+-]?[0-9.]+"),
}


class SpellingCheck:
    """Make one for each file."""

    def __init__(self) -> None:
        self._namespaces = {SITEMAP_NS}

    def __call__(self, tag: str, texts: dict[str, str], report: Reporter) -> None:
        if (namespace := split_name(tag)[0]) not in self._namespaces:
            self._namespaces.add(namespace)
            message = f"The file's namespace is {excerpt(namespace)}, not {SITEMAP_NS}."
            report(SitemapError(SitemapCode.PARSE_FAILED, message))
        path = texts.get("loc", "").partition("://")[2].partition("/")[2]
        if not is_encoded(path.replace("#", "", 1)):
            report(SitemapUrl.refusal("loc", "it is not percent-encoded"))
        for name, form in _FORMS.items():
            if name in texts and not form.fullmatch(texts[name]):
                report(SitemapUrl.refusal(name, f"the schema has no form {excerpt(texts[name])}"))
