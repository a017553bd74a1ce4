"""All that is wrong with an attachment. The build's own rules decide; the words are for editors."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.utils import timezone
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ..coercion import URL_FIELDS, is_signed
from ..core.errors import SitemapCode, SitemapError
from ..core.fields import clean_moment
from ..core.protocol import MAX_URL_LENGTH, MAX_VIDEO_LENGTHS, MAX_VIDEO_SECONDS, VIDEO_PLATFORMS
from ..core.values import SitemapImage, SitemapVideo, Value
from .locations import ANY_SITE, library_values, location_of, own_sites

# For texts that the schemas do not limit. A longer one is a slip of the clipboard.
MAX_TEXT_LENGTH = 2048

IS_THE_PAGE = gettext_lazy("This is the page's own URL. Enter that of the video.")

_VIDEO_LOCATIONS = ("content_loc", "player_loc")
_VALID: dict[type[Value], dict[str, str]] = {
    SitemapImage: {"loc": ANY_SITE},
    SitemapVideo: dict.fromkeys(["thumbnail", "title", "description", *_VIDEO_LOCATIONS], ANY_SITE),
}
_SECOND_URL = re.compile(r"\S\s+(https?://|/|www\.)", re.IGNORECASE)
_CREDENTIALS = re.compile(r"https?://[^/?#]*@", re.IGNORECASE)


@dataclass(frozen=True)
class Mistake:
    field: str
    error: SitemapError
    advice: str
    """Translated, and without the names and units that only programmers know."""


def mistakes_in(kind: type[Value], fields: Mapping[str, Any], page: str) -> list[Mistake]:
    """At most one for each field. `page` is the URL of the attachment's object, or empty."""
    values = library_values(fields)
    found = {
        name: mistake
        for name in dict.fromkeys([*kind.model_fields, *values])
        if (mistake := _in_field(kind, name, values))
    }
    if kind is SitemapVideo:
        good = {name: value for name, value in values.items() if name not in found}
        for mistake in _between_video_fields(good, page):
            found.setdefault(mistake.field, mistake)
    return list(found.values())


def _in_field(kind: type[Value], name: str, values: Mapping[str, Any]) -> Mistake | None:
    value = values.get(name)
    # The library stops at the first mistake, so each field is tried among valid ones.
    trial = {other: valid for other, valid in _VALID[kind].items() if other != name}
    if name == "content_loc" and "player_loc" not in values:
        trial.pop("player_loc", None)
    if value is not None:
        trial[name] = _on_the_longest_host(value) if name in URL_FIELDS else value
    try:
        kind.model_validate(trial)
    except SitemapError as error:
        return Mistake(name, error, advice_for(kind, name, trial.get(name)))

    if name in URL_FIELDS and value:
        return _in_url(kind, name, value)
    texts = value if isinstance(value, list) else [value]
    length = max((len(text) for text in texts if isinstance(text, str)), default=0)
    if length > MAX_TEXT_LENGTH:
        reason = f"its length is {length:,} and the limit is {MAX_TEXT_LENGTH:,}"
        return Mistake(name, kind.refusal(name, reason), _too_long(length, MAX_TEXT_LENGTH))
    return None


def _on_the_longest_host(url: Any) -> Any:
    if isinstance(url, str) and url.startswith(f"{ANY_SITE}/"):
        origin = max((site.base_url for site in own_sites().values()), key=len, default=ANY_SITE)
        return origin + url.removeprefix(ANY_SITE)
    return url


def _in_url(kind: type[Value], name: str, url: str) -> Mistake | None:
    if _SECOND_URL.search(url):
        return Mistake(name, kind.refusal(name, "it holds two URLs"), _("Enter only one URL."))
    if is_signed(url):
        message = f"The {kind.noun} {name} is signed and will expire. Use a public URL."
        return Mistake(
            name,
            SitemapError(SitemapCode.SIGNED_URL, message, {"field": name}),
            _("This URL is signed, so it will stop working. Enter a public, lasting one."),
        )
    return None


def _between_video_fields(values: Mapping[str, Any], page: str) -> Iterator[Mistake]:
    for name in _VIDEO_LOCATIONS:
        if page and location_of(values.get(name)) == location_of(page) != "":
            error = SitemapVideo.refusal(name, "it is the page's own URL; point it at the video")
            yield Mistake(name, error, str(IS_THE_PAGE))
    if "expiration" in values and "publication_date" in values:
        end, start = clean_moment(values["expiration"]), clean_moment(values["publication_date"])
        if type(end) is not type(start):
            end, start = _day(end), _day(start)
        if end < start:
            error = SitemapVideo.refusal("expiration", "it is before publication_date")
            yield Mistake("expiration", error, _("This is before the publication date."))


def _day(moment: date) -> date:
    if isinstance(moment, datetime):
        return timezone.localdate(moment, timezone.get_default_timezone())
    return moment


def advice_for(kind: type[Value], name: str, value: object) -> str:
    """What to say of a value that the library refused."""
    if name == "content_loc" and value is None:
        return _("Enter a file URL, a player URL, or both.")
    if name in URL_FIELDS and isinstance(value, str):
        return _advice_for_url(value)
    limit = MAX_VIDEO_LENGTHS.get(name) if kind is SitemapVideo else None
    if limit and isinstance(value, str) and name != "tags" and len(value) > limit:
        return _too_long(len(value), limit)
    moment = _("Enter a date such as 2025-03-09, or a time such as 2025-03-09 08:30.")
    advice = {
        "duration": _("Enter whole seconds, from 1 second to %(hours)d hours.")
        % {"hours": MAX_VIDEO_SECONDS // 3600},
        "rating": _("Enter a number from 0.0 to 5.0."),
        "view_count": _("Enter a whole number, 0 or more, of at most 18 digits."),
        "publication_date": moment,
        "expiration": moment,
        "tags": _("Enter at most %(limit)d tags, one a line.")
        % {"limit": MAX_VIDEO_LENGTHS["tags"]},
        "restriction": _("Enter two-letter country codes, such as: BE NL."),
        "platform": _("Enter any of: %(names)s.") % {"names": " ".join(VIDEO_PLATFORMS)},
    }
    return advice.get(name) or (_("Enter some text.") if value else _("This field is required."))


def _advice_for_url(url: str) -> str:
    if _CREDENTIALS.match(url):
        return _("Remove the user name and password: a sitemap is public.")
    if len(iri_to_uri(url)) > MAX_URL_LENGTH:
        return _too_long(len(iri_to_uri(url)), MAX_URL_LENGTH)
    return _(
        "This is not an absolute URL or a path. "
        "Enter one such as https://example.com/stool.jpg or /media/stool.jpg."
    )


def _too_long(length: int, limit: int) -> str:
    figures = {"limit": limit, "length": length}
    return _("Shorten this to %(limit)d characters. It has %(length)d.") % figures
