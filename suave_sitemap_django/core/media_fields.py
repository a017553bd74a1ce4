"""One entry for each field of an image or a video.

The values, the writer, attachments, their forms and `check_sitemaps` all take their rules from it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from .addresses import normalize_url
from .cleaning import clean_decimal, clean_moment, clean_text
from .errors import excerpt

VIDEO_PLATFORMS = ("web", "mobile", "tv")


def gettext_noop(message: str) -> str:
    """Mark a text for `makemessages`, as Django's function does. The app translates it."""
    return message


class TooLong(ValueError):
    def __init__(self, value: Sequence[object], limit: int) -> None:
        super().__init__(f"its length is {len(value):,} and the limit is {limit:,}")
        self.length, self.shortened = len(value), value[:limit]


@with_config(ConfigDict(extra="forbid"))
class Rule(TypedDict):
    relationship: Literal["allow", "deny"]
    values: Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class MediaField:
    name: str
    kind: Literal["url", "text", "moment", "number", "flag", "list", "rule"]
    convert: Callable[[Any], Any]
    """Returns the value as it is written, or raises ValueError."""
    advice: str
    """What to tell an editor whose value is refused."""
    required: bool = False
    max_length: int | None = None
    whole_numbers: range | None = None
    """The values of a field that takes only whole numbers. These need no cleaning."""
    spelling: tuple[str, str] | None = None
    """The pattern that the schema has for the element's text, and an example of it."""
    other_tag: str = ""

    @property
    def tag(self) -> str:
        return self.other_tag or self.name

    def clean(self, value: object) -> Any:
        """Return the value as it is written, or None for a blank one. Raise ValueError if bad."""
        if value is None and not self.required and self.kind != "list":
            return None
        cleaned = self.convert(value)
        if cleaned == "":
            if self.required:
                raise ValueError("it is empty")
            return None
        if self.max_length and len(cleaned) > self.max_length:
            raise TooLong(cleaned, self.max_length)
        return cleaned


_RULE = TypeAdapter(Rule)
_INTEGER = TypeAdapter(int)
_TAGS = TypeAdapter(list[Annotated[str, Field(min_length=1), BeforeValidator(clean_text)]])


def _clean_countries(value: object) -> Rule:
    rule = _RULE.validate_python(value)
    for code in rule["values"]:
        if not re.fullmatch("[A-Za-z]{2}", code):
            raise ValueError(f"{excerpt(code)} is not a two-letter country code")
    return {**rule, "values": [code.upper() for code in rule["values"]]}


def _clean_platforms(value: object) -> Rule:
    rule = _RULE.validate_python(value)
    for name in rule["values"]:
        if name not in VIDEO_PLATFORMS:
            raise ValueError(f"{excerpt(name)} is not one of {', '.join(VIDEO_PLATFORMS)}")
    return rule


def _whole_number(name: str, allowed: range, advice: str) -> MediaField:
    def convert(value: object) -> int:
        if isinstance(value, bool):
            raise ValueError(f"expected a whole number, not {value}")
        number = _INTEGER.validate_python(value)
        if not allowed[0] <= number <= allowed[-1]:
            raise ValueError(f"it is not from {allowed[0]:,} to {allowed[-1]:,}")
        return number

    spelling = (r"\+?\d+", "90")
    return MediaField(name, "number", convert, advice, whole_numbers=allowed, spelling=spelling)


MOMENT_SPELLING = (
    r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?",
    "2025-03-09 or 2025-03-09T08:30:00+00:00",
)
DECIMAL_SPELLING = ("[+-]?[0-9.]+", "0.5")

_url = partial(
    MediaField,
    kind="url",
    convert=normalize_url,
    advice=gettext_noop(
        "This is not an absolute URL or a path. "
        "Enter one such as https://example.com/stool.jpg or /media/stool.jpg."
    ),
)
_text = partial(
    MediaField, kind="text", convert=clean_text, advice=gettext_noop("Enter some text.")
)
_moment = partial(
    MediaField,
    kind="moment",
    convert=clean_moment,
    advice=gettext_noop("Enter a date such as 2025-03-09, or a time such as 2025-03-09 08:30."),
    spelling=MOMENT_SPELLING,
)
_flag = partial(
    MediaField,
    kind="flag",
    convert=TypeAdapter(bool).validate_python,
    advice=gettext_noop("Choose yes or no."),
    spelling=("yes|Yes|YES|no|No|NO", "yes or no"),
)


def _by_name(*fields: MediaField) -> dict[str, MediaField]:
    return {field.name: field for field in fields}


# Both are in the schema's order, which is the order that they are written in.
IMAGE_FIELDS = _by_name(
    _url("loc", required=True),
    _text("caption"),
    _text("geo_location"),
    _text("title"),
    _url("license"),
)
VIDEO_FIELDS = _by_name(
    _url("thumbnail", required=True, other_tag="thumbnail_loc"),
    _text("title", required=True, max_length=100),
    _text("description", required=True, max_length=2048),
    _url("content_loc"),
    _url("player_loc"),
    _whole_number(
        "duration",
        range(1, 8 * 3600 + 1),
        gettext_noop(
            "Enter whole seconds such as 150, or a length such as 2:30, from 1 second to 8 hours."
        ),
    ),
    _moment("expiration", other_tag="expiration_date"),
    MediaField(
        "rating",
        "number",
        partial(clean_decimal, maximum=5.0),
        gettext_noop("Enter a number from 0.0 to 5.0."),
        spelling=DECIMAL_SPELLING,
    ),
    _whole_number(
        "view_count",
        range(10**18),
        gettext_noop("Enter a whole number of at most 18 digits, such as 12000."),
    ),
    _moment("publication_date"),
    MediaField(
        "tags",
        "list",
        _TAGS.validate_python,
        gettext_noop("Enter at most 32 tags, one a line."),
        max_length=32,
        other_tag="tag",
    ),
    _flag("family_friendly"),
    MediaField(
        "restriction",
        "rule",
        _clean_countries,
        gettext_noop("Enter two-letter country codes, such as: GB US NL."),
        spelling=("[A-Z]{2}( [A-Z]{2})*", "GB US"),
    ),
    _flag("requires_subscription"),
    _text("uploader", max_length=255),
    MediaField(
        "platform",
        "rule",
        _clean_platforms,
        gettext_noop("Enter any of: web mobile tv."),
        spelling=("[a-z]+( [a-z]+)*", "web tv"),
    ),
    _flag("live"),
)

ALL_FIELDS = (*IMAGE_FIELDS.values(), *VIDEO_FIELDS.values())
URL_FIELDS = frozenset(field.name for field in ALL_FIELDS if field.kind == "url")
