"""A URL as someone pasted it, and the spellings under which a sitemap may list it."""

import html
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from ..core.markup import escape
from ..core.urls import address_of, host_of, normalize_url

_TRACKING = re.compile(r"(utm_\w+|gclid|gbraid|wbraid|fbclid|msclkid|srsltid)(=|$)")
_HOST_FIRST = re.compile(r"[^/?#]*[.:][^/?#]*/|localhost\b|[^/?#]+\.[^\W\d]{2,}(:\d+)?$")
_SCHEME = re.compile(r"[a-z]+://", re.IGNORECASE)


@dataclass(frozen=True)
class Pasted:
    url: str
    has_scheme: bool

    @classmethod
    def parse(cls, text: str, base_url: str) -> "Pasted":
        """Read a URL, or a path below `base_url`. Raise ValueError if the text is neither."""
        text = re.sub("</?loc>", "", text).strip().strip('<>"“”')
        text = re.sub("&(amp|apos);", lambda reference: html.unescape(reference[0]), text)
        if _SCHEME.match(text):
            return cls(normalize_url(text), True)
        if text.startswith("//") or _HOST_FIRST.match(text):
            scheme = base_url.partition("://")[0]
            return cls(normalize_url(f"{scheme}://{text.removeprefix('//')}"), False)
        return cls(normalize_url(f"{base_url}/{text.removeprefix('/')}"), False)

    @property
    def hosts(self) -> list[str]:
        """The URL's host, and then the same with or without "www."."""
        host = host_of(self.url)
        other = host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"
        return [host, other]

    @property
    def path(self) -> str:
        return urlsplit(self.url).path or "/"

    @property
    def segments(self) -> list[str]:
        """The decoded parts of the path."""
        return unquote(self.path).strip("/").split("/")

    @property
    def query_without_tracking(self) -> str:
        """The query with its "?", or "" if no parameter is left."""
        parameters = urlsplit(self.url).query.split("&")
        kept = "&".join(each for each in parameters if not _TRACKING.match(each))
        return f"?{kept}" if kept else ""

    def is_exactly(self, loc: str) -> bool:
        has_other_scheme = self.has_scheme and urlsplit(loc).scheme != urlsplit(self.url).scheme
        return not has_other_scheme and address_of(loc) == address_of(self.url)

    @cached_property
    def pattern(self) -> bytes:
        """A regex for the URL's `<loc>`, whatever its host, case, encoding and final slash."""
        parts = urlsplit(self.url)
        path = unquote_to_bytes(parts.path).rstrip(b"/")
        text = path.decode(errors="surrogateescape")
        forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
        paths = [path, *(each.encode(errors="surrogateescape") for each in [*forms, text.lower()])]
        both = [f"?{parts.query}", self.query_without_tracking]
        queries = [unquote_to_bytes(each) for each in both if len(each) > 1]
        fragment = [unquote_to_bytes(f"#{parts.fragment}")]
        choices = _any_of(paths), _any_of(queries), _any_of(fragment)
        return rb"https?://[^/?<]*+(?i:(?:%b)/?(?:%b)?(?:%b)?)" % choices


def below(segments: list[str]) -> bytes:
    """Return a regex for the start of any `<loc>` whose path begins with these parts."""
    return rb"https?://[^/?<]*+" + _any_of(["/".join(["", *segments]).encode()])


def _any_of(texts: list[bytes]) -> bytes:
    return b"|".join(b"".join(map(_however_written, text)) for text in dict.fromkeys(texts))


def _however_written(byte: int) -> bytes:
    character = chr(byte)
    if byte >= 0x80:
        return b"%%%02X" % byte
    if character.isalnum():
        return character.encode()
    return b"(?:%b|%%%02X)" % (re.escape(escape(character)).encode(), byte)
