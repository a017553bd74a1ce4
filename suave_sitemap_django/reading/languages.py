"""Sections that are read once in each language, as by a view inside i18n_patterns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.utils import translation


@dataclass(frozen=True)
class InLanguage:
    section: Any
    language: str

    def get_urls(self, **arguments: Any) -> Any:
        # So that Django's own view can serve it too.
        with translation.override(self.language):
            sitemap = self.section() if callable(self.section) else self.section
            return sitemap.get_urls(**arguments)


def in_each_language(
    sitemaps: Mapping[str, object], languages: Iterable[str] | None = None
) -> dict[str, InLanguage]:
    """A section `<name>-<language>` for each of `languages`, by default those of the settings."""
    codes = list(dict(settings.LANGUAGES) if languages is None else languages)
    return {
        f"{name}-{code}": InLanguage(section, code)
        for name, section in sitemaps.items()
        for code in codes
    }
