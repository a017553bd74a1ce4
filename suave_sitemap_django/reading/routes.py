"""Makes URLs: reverse() for many rows, and the absolute URL that a location stands for."""

import re
import string
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, compress, count
from operator import not_
from typing import Any

from django import urls
from django.conf import settings
from django.urls import NoReverseMatch, converters, get_script_prefix, get_urlconf
from django.utils import translation
from django.utils.http import RFC3986_SUBDELIMS
from pydantic_core import to_json

from ..common.pages import Failure, Location, RoutedUrls, guarded
from ..compat.urlconf import RoutePattern, is_reverse_patched, patterns_of
from ..core.addresses import is_path
from ..core.markup import interleave
from ..core.values import SitemapUrl
from .rows import Column, each_guarded

_UNQUOTED = f"{string.ascii_letters}{string.digits}_.-~/:@{RFC3986_SUBDELIMS}"
# Spelt out, since a project may patch a converter's regex to take Unicode.
_NEVER_QUOTED = {
    "[0-9]+",
    "[-a-zA-Z0-9_]+",
    "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
}
_BUILT_IN: set[Any] = {
    *(converters.IntConverter, converters.SlugConverter, converters.UUIDConverter),
    *(converters.StringConverter, converters.PathConverter),
}
_NO_VALUE = {Failure, type(None)}
# Django puts the host in front of a location that already has one.
_DOUBLED_HOST = re.compile(r"https?://[^/?#]*?(?=https?://)", re.IGNORECASE)
# It does so in front of None, too.
_HOST_AND_NONE = re.compile(r"https?://[^/?#]+None")
_LINE_WITHOUT_A_PATH = re.compile(r"\n(?!/(?!/))")

Arguments = tuple[str, ...] | int
"""The keywords that reverse() is given, or the number of its positional arguments."""


def custom_converters(pattern: RoutePattern) -> dict[str, Callable[[Any], object]]:
    """Return the to_url() of each converter that may do more than str()."""
    plain = [kind.to_url for kind in _BUILT_IN]
    own = pattern.converters.items()
    return {name: each.to_url for name, each in own if type(each).to_url not in plain}


def check_route(name: str, keywords: Sequence[str]) -> None:
    """Raise NoReverseMatch unless a pattern of that name takes these keywords."""
    patterns = patterns_of(name)
    if not patterns:
        raise NoReverseMatch(f"No URL pattern is named {name!r}")
    if not any(pattern.may_take(keywords) for pattern in patterns):
        takes = ", ".join(patterns[0].names) or "no arguments"
        raise NoReverseMatch(f"The route {name!r} takes {takes}, not {', '.join(keywords)}")


class RouteFiller:
    """Fills in the first pattern that reverse() would try, in the language that is active now.

    Values that this pattern refuses are left to reverse(), which tries the others, or raises.
    """

    def __init__(self, pattern: RoutePattern, keywords: Sequence[str]) -> None:
        prefix = get_script_prefix()
        self.keywords = keywords or pattern.names
        self._names = pattern.names
        self._converters = pattern.converters
        self._custom = custom_converters(pattern)
        self._template = prefix.replace("%", "%%") + pattern.template
        self._pieces = (self._template % dict.fromkeys(pattern.names, "\0")).split("\0")
        self._by_position = "%s".join(piece.replace("%", "%%") for piece in self._pieces)
        whole = f"(?=/(?!/)){re.escape(prefix)}{pattern.regex}"
        self._match = re.compile(whole).match
        self._match_unquoted = re.compile(rf"(?=[{re.escape(_UNQUOTED)}]*+\Z)(?:{whole})").match
        self._is_simple = self._depends_on_converters_alone(re.escape(prefix) + pattern.regex)

    @classmethod
    def of(cls, view: object, arguments: Arguments) -> "RouteFiller | None":
        """Return None if only reverse() can tell."""
        keywords = () if isinstance(arguments, int) else arguments
        number = arguments if isinstance(arguments, int) else len(keywords)
        are_positional = number > 0 and not keywords
        if is_reverse_patched():
            return None
        for pattern in patterns_of(view):
            fits = len(pattern.names) == number if are_positional else pattern.may_take(keywords)
            if fits:
                # With a name that repeats or has a default, the values decide on the pattern.
                names = {*pattern.names, *keywords}
                with suppress(ValueError, TypeError, re.error):  # for a "%" in the pattern, say
                    if len(names) == len(pattern.names) == number:
                        return cls(pattern, keywords)
                break
        return None

    def _depends_on_converters_alone(self, regex: str) -> bool:
        """Tell whether the pattern takes all that its converters take, as one of path() does."""
        kinds = [type(self._converters.get(name)) for name in self._names]
        may_start_with_two_slashes = self._pieces[0] == "/" and converters.PathConverter in kinds
        if may_start_with_two_slashes or not set(kinds) <= _BUILT_IN:
            return False
        groups = [f"(?P<{name}>{self._converters[name].regex})" for name in self._names]
        expected = "".join(_alternating(list(map(re.escape, self._pieces)), groups))
        return regex == rf"{expected}\Z" and is_path(self._pieces[0])

    def path(self, values: dict[str, Any] | tuple[Any, ...]) -> str | None:
        """Return the path for keyword or positional arguments, or None if they are refused."""
        if self._custom:
            values = dict(values if type(values) is dict else zip(self._names, values, strict=True))
            try:
                for name, to_url in self._custom.items():
                    values[name] = to_url(values[name])
            except ValueError:
                return None
        path = (self._template if type(values) is dict else self._by_position) % values
        if self._match_unquoted(path):
            return path
        return _quoted(path) if self._match(path) else None

    def urls(
        self, columns: Sequence[Column], rows: int, origin: str, alone: Callable[[int], Location]
    ) -> list[Location]:
        """Return each row's URL. `alone` makes that of a refused row, from its position."""
        given = dict(zip(self.keywords, columns, strict=True))
        refused: set[int] = set()
        texts = [self._texts(name, given[name], refused) for name in self._names]
        if not self._is_simple:
            refused.update(_misses(self._match, _joined(self._pieces, texts, rows)))
        first, *others = map(_quoted, self._pieces)
        regexes = {each.regex for each in self._converters.values()}
        if not (self._is_simple and regexes <= _NEVER_QUOTED):
            texts = list(map(_all_quoted, texts))
        found = RoutedUrls(_joined([origin + first, *others], texts, rows))
        found.origin, found.others = origin, sorted(refused)
        for at in found.others:
            found[at] = alone(at)
        return found

    def _texts(self, name: str, values: Column, refused: set[int]) -> Sequence[str]:
        """Make text of one argument, and add the positions of its unusable values to `refused`."""
        if name in self._custom:
            to_url = self._custom[name]
            values = each_guarded(lambda v: v if type(v) in _NO_VALUE else to_url(v), values)
        kinds = set(map(type, values))
        if kinds == {int}:
            texts: Sequence[str] = to_json(values).decode()[1:-1].split(",")  # quicker than str()
        else:
            texts = values if kinds == {str} else list(map(str, values))
        if kinds & _NO_VALUE:
            refused.update(compress(count(), map(_NO_VALUE.__contains__, map(type, values))))
        if "\0" in (joined := "".join(texts)):  # it parts the rows below
            refused.update(at for at, text in enumerate(texts) if "\0" in text)
            texts = [text.replace("\0", "") for text in texts]
        if self._is_simple:
            regex = self._converters[name].regex
            # All but that of a UUID take any run of certain characters.
            if not (regex.endswith("+") and all(texts) and re.fullmatch(regex, joined)):
                refused.update(_misses(re.compile(regex).fullmatch, texts))
        return texts


def _alternating(pieces: Sequence[str], between: Any) -> list[Any]:
    return [pieces[0], *chain.from_iterable(zip(between, pieces[1:], strict=True))]


def _joined(pieces: Sequence[str], texts: Any, rows: int) -> list[str]:
    return interleave(rows, *_alternating(pieces, texts), "\0").split("\0")[:-1]


def _misses(match: Callable[[str], object], texts: Sequence[str]) -> Iterator[int]:
    return compress(count(), map(not_, map(match, texts)))


def _quoted(text: str, keep: str = "") -> str:
    """Percent-encode as reverse() does. On a long text it is many times as fast as quote()."""
    data = text.encode()
    unsafe = set(data.translate(None, (_UNQUOTED + keep).encode()))
    for byte in sorted(unsafe, key=lambda byte: byte != ord("%")):  # or it is encoded twice
        data = data.replace(bytes([byte]), b"%%%02X" % byte)
    return data.decode() if unsafe else text


def _all_quoted(texts: Sequence[str]) -> Sequence[str]:
    joined = "\0".join(texts)
    quoted = _quoted(joined, keep="\0")
    return texts if quoted is joined else quoted.split("\0")


class QuickReverse(threading.local):
    """A reverse() that looks each route up once, and then only fills it in."""

    def __init__(self) -> None:
        self._known: dict[object, dict[object, RouteFiller | str]] = defaultdict(dict)
        """For each language, URLconf and prefix: each route's filler, or else its error or ""."""
        self._pinned: dict[object, RouteFiller | str] | None = None
        self._pinned_urls: tuple[object, str] | None = None

    @contextmanager
    def pinned(self, *, with_the_language: bool = True) -> Iterator[None]:
        """Promise that the URLconf, the script prefix and the language stay as they are.

        Asking Django for them takes three times as long as filling in a route.
        """
        self._pinned_urls = get_urlconf(), get_script_prefix()
        self._pinned = self._current() if with_the_language else None
        try:
            yield
        finally:
            self._pinned = self._pinned_urls = None

    def _current(self) -> dict[object, RouteFiller | str]:
        language = translation.get_language()
        return self._known[language, self._pinned_urls or (get_urlconf(), get_script_prefix())]

    def get_script_prefix(self) -> str:
        return self._pinned_urls[1] if self._pinned_urls else get_script_prefix()

    def _look_up(self, view: Any, arguments: Arguments) -> RouteFiller | str:
        known = self._pinned or self._current()
        if (view, arguments) not in known:
            known[view, arguments] = RouteFiller.of(view, arguments) or ""
            if not (is_reverse_patched() or patterns_of(view)):
                try:
                    urls.reverse(view)
                except NoReverseMatch as error:  # which is the same for any arguments
                    known[view, arguments] = str(error)
        return known[view, arguments]

    def filler(self, view: Hashable, arguments: Arguments) -> RouteFiller | None:
        found = self._look_up(view, arguments)
        return None if isinstance(found, str) else found

    def reverse(
        self,
        viewname: Any,
        urlconf: Any = None,
        args: Any = None,
        kwargs: Any = None,
        current_app: str | None = None,
        **others: Any,
    ) -> str:
        values = kwargs or (tuple(args) if type(args) is list else args) or ()
        is_plain = type(values) is dict or type(values) is tuple
        if is_plain and urlconf is None and not (current_app or others or (args and kwargs)):
            route, pinned = (viewname, tuple(values) if kwargs else len(values)), self._pinned
            found = (pinned and pinned.get(route)) or self._look_up(*route)
            if isinstance(found, RouteFiller):
                if path := found.path(values):
                    return path
            elif found:
                raise NoReverseMatch(found)
        return urls.reverse(viewname, urlconf, args, kwargs, current_app, **others)


def as_text(location: object, protocol: str) -> str:
    """Make text of a location, so that Django can put the host in front of it."""
    if location is None:
        raise SitemapUrl.refusal("loc", "the row has no location")
    text = str(location)  # resolves a lazy URL while its language is still active
    return f"{protocol}:{text}" if text.startswith("//") else text


def absolute(origin: str, location: object) -> Location:
    """Put the origin in front of what location() returned, unless that has a host."""
    if type(location) is str and is_path(location):
        return origin + location
    if type(location) is Failure:
        return location
    return with_one_host(origin + as_text(location, origin.partition(":")[0]))


def all_absolute(origin: str, locations: Column) -> Sequence[Location]:
    lines = "\n".join(["", *locations]) if set(map(type, locations)) == {str} else ""
    if lines and not _LINE_WITHOUT_A_PATH.search(lines):
        return [origin + path for path in locations]
    return each_guarded(partial(absolute, origin), locations)


def from_get_urls(location: object) -> Location:
    """Return the URL that a location in a dict of get_urls() stands for."""
    if type(location) is str and location.endswith("None") and _HOST_AND_NONE.fullmatch(location):
        location = None
    text = location if type(location) is str else guarded(as_text, location, "")
    return text if isinstance(text, Failure) else with_one_host(text)


def with_one_host(url: str) -> str:
    doubled = url.count("://") > 1 and _DOUBLED_HOST.match(url)
    return url[doubled.end() :] if doubled else url


def x_defaults(default_versions: Sequence[Location]) -> list[Location]:
    """Take the default language's prefix off. Django takes it out wherever it stands."""
    script = get_script_prefix()
    prefix = f"{script}{settings.LANGUAGE_CODE}/"

    def unprefixed(url: str) -> str:
        path = url.find("/", len("https://"))
        has_prefix = url.startswith(prefix, path)
        return url[:path] + script + url[path + len(prefix) :] if has_prefix else url

    return [url if isinstance(url, Failure) else unprefixed(url) for url in default_versions]
