"""The rules for an attachment's values: the library's, and ours for what people mistype.

Each error's message is for the programmer who calls attach(). Its context has the `advice` for an
editor, translated.
"""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from django.utils import timezone
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext

from ..core.errors import SitemapCode, SitemapError
from ..core.media_fields import MediaField, TooLong
from ..core.media_urls import has_markup, is_signed, mistake_in, player_of
from ..core.protocol import MAX_URL_LENGTH
from ..core.values import MediaValue, SitemapVideo
from .locations import ANY_SITE, library_values, location_of, own_sites

# For texts that the schemas do not limit. A longer one was pasted by accident.
_MAX_TEXT_LENGTH = 2048
_CREDENTIALS = re.compile(r"https?://[^/?#]*@", re.IGNORECASE)
# A CDN's URL may hold commas, as in /w_300,h_200/ or /300,/0/, and another URL after "/" or "=".
_URLS_IN_A_PARAMETER = re.compile(r"(?<==)https?://[^&\s]*", re.IGNORECASE)
_SECOND_URL = re.compile(
    r"""
    [\s,;|] (https?://|www\.)                      # a URL after a separator
    | [a-z\d] (?<!%[a-f\d]{2}) https?://           # a URL with nothing before it
    | (\s | (\.[a-z][a-z\d]{1,4}|/) [,;|]) /       # a path after a space, a file or a folder
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SAME_URL_TWICE = re.compile(r"(?=.*\.)(.+)[,;|]?\1")
# ISO 3166-1, and XK, which is in common use for Kosovo.
_COUNTRIES = (
    "AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ "
    "BR BS BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM "
    "DO DZ EC EE EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS "
    "GT GU GW GY HK HM HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN "
    "KP KR KW KY KZ LA LB LC LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ "
    "MR MS MT MU MV MW MX MY MZ NA NC NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM "
    "PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV "
    "SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI "
    "VN VU WF WS XK YE YT ZA ZM ZW"
)
_MISTAKEN_COUNTRIES = {"UK": "GB", "EL": "GR"}


def clean_attachment(
    kind: type[MediaValue], fields: Mapping[str, object], page_url: str
) -> tuple[dict[str, Any], dict[str, SitemapError]]:
    """Return the good values as they are stored, and the error of each bad one, by field."""
    given = library_values(fields)
    values: dict[str, Any] = {}
    errors: dict[str, SitemapError] = {}
    for name in given.keys() - kind.table.keys():
        errors[name] = kind.refusal(name, f"no such field; use {', '.join(kind.table)}")
    for name, field in kind.table.items():
        if name in given:
            try:
                values[name] = _clean_value(kind, field, given[name])
            except SitemapError as error:
                errors[name] = error
        elif field.required:
            advice = gettext("This field is required.")
            errors[name] = kind.refusal(name, "field required", advice=advice)
    if kind is not SitemapVideo:
        return values, errors

    if given.keys().isdisjoint(kind.located_by):
        advice = gettext("Enter a file URL, a player URL, or both.")
        reason = "give at least one of the two"
        errors["content_loc"] = kind.refusal("content_loc|player_loc", reason, advice=advice)
    for name in kind.located_by:
        if name in values and location_of(values[name]) == location_of(page_url):
            advice = gettext("This is the page's own URL. Enter that of the video.")
            reason = "it is the page's own URL; point it at the video"
            errors[name] = kind.refusal(name, reason, advice=advice)
    end, start = values.get("expiration"), values.get("publication_date")
    if end and start and _is_before(end, start):
        advice = gettext("This is before the publication date.")
        reason = "it is before publication_date"
        errors["expiration"] = kind.refusal("expiration", reason, advice=advice)
    return values, errors


def _clean_value(kind: type[MediaValue], field: MediaField, value: object) -> object:
    if field.kind == "url" and isinstance(value, str):
        return _clean_url(kind, field, value.strip())
    try:
        cleaned = field.clean(value)
        for text in cleaned if field.kind == "list" else [cleaned]:
            if isinstance(text, str) and len(text) > _MAX_TEXT_LENGTH:
                raise TooLong(text, _MAX_TEXT_LENGTH)
    except ValueError as cause:
        error = kind.explain(cause, field.name)
        if isinstance(cause, TooLong) and isinstance(cause.shortened, str):
            error.context["advice"] = _too_long(cause.length, len(cause.shortened))
        else:
            error.context["advice"] = gettext(field.advice)
        raise error from None
    if field.name == "restriction":
        _check_countries(field, cleaned["values"])
    return cleaned


def _clean_url(kind: type[MediaValue], field: MediaField, url: str) -> str:
    name, typed = field.name, url.removeprefix(ANY_SITE)
    if has_markup(typed):
        advice = gettext('Enter only the URL, without the HTML around it: no <, > or ".')
        raise kind.refusal(name, 'it holds <, > or "; give only the URL', advice=advice)

    # A path is nearest the limit of length under the project's longest origin.
    origin = max((site.base_url for site in own_sites().values()), key=len, default=ANY_SITE)
    longest = origin + typed if typed.startswith("/") else url
    try:
        field.clean(longest)
        url = str(field.clean(url))
    except ValueError as cause:
        advice = gettext(field.advice)
        if _CREDENTIALS.match(url):
            advice = gettext("Remove the user name and password: a sitemap is public.")
        elif (length := len(iri_to_uri(longest))) > MAX_URL_LENGTH:
            advice = _too_long(length, MAX_URL_LENGTH)
        raise kind.refusal(name, str(cause), advice=advice) from None

    has_second_url = _SECOND_URL.search(_URLS_IN_A_PARAMETER.sub("url", typed))
    if has_second_url or _SAME_URL_TWICE.fullmatch(typed):
        advice = gettext("This looks like two URLs. Enter only one URL.")
        raise kind.refusal(name, "it holds two URLs", advice=advice)
    if is_signed(url):
        advice = gettext(
            "This URL is signed, so it will stop working. Enter a public, lasting one."
        )
        message = f"The {kind.noun} {name} is signed and will expire. Use a public URL."
        raise SitemapError(SitemapCode.SIGNED_URL, message, {"field": name, "advice": advice})

    player = player_of(url)
    if player and name == "player_loc":
        return player
    if reason := mistake_in(name, url):
        if name not in SitemapVideo.located_by:
            advice = gettext("This is a page of YouTube or Vimeo. Enter the URL of an image.")
        elif player:
            advice = gettext(
                "This is a page, not a video file. "
                "Leave this empty, and enter %(url)s as the player URL."
            ) % {"url": player}
        else:
            advice = gettext("This page is not that of one video. Copy the video's own address.")
        raise kind.refusal(name, reason, advice=advice)
    return url.removeprefix(ANY_SITE)


def _check_countries(field: MediaField, codes: list[str]) -> None:
    known = _COUNTRIES.split()
    unknown = next((code for code in codes if code not in known), None)
    if unknown is None:
        return
    reason = f"{unknown} is not an ISO 3166 country code"
    advice = gettext("Search engines know no country by the code %(code)s.") % {"code": unknown}
    remedy = gettext(field.advice)
    if meant := _MISTAKEN_COUNTRIES.get(unknown):
        reason += f"; use {meant}"
        remedy = gettext("Use %(code)s.") % {"code": meant}
    raise SitemapVideo.refusal(field.name, reason, advice=f"{advice} {remedy}")


def _is_before(one: date, other: date) -> bool:
    """Compare two dates or two times. A time beside a date counts as its day in TIME_ZONE."""
    if isinstance(one, datetime) == isinstance(other, datetime):
        return one < other
    zone = timezone.get_default_timezone()
    days = [
        timezone.localdate(each, zone) if isinstance(each, datetime) else each
        for each in (one, other)
    ]
    return days[0] < days[1]


def _too_long(length: int, limit: int) -> str:
    figures = {"limit": limit, "length": length}
    return gettext("Shorten this to %(limit)d characters. It has %(length)d.") % figures
