"""Recognizes URLs that are valid, and yet of no use for an image or a video."""

import re
from urllib.parse import parse_qs, unquote

# The query parameters of S3 and GCS (both signature versions), CloudFront and Azure.
_SIGNATURES = (
    {"x-amz-signature"},
    {"x-goog-signature"},
    {"signature", "expires"},
    {"signature", "key-pair-id"},
    {"sig", "se"},
    {"sig", "sv"},
)
# Any other CDN: an expiry as a Unix time, also inside a token. "?v=1700000000" is only a version.
_EXPIRY = re.compile(
    r"(?<![a-z])(?:expir[a-z_-]*+|exp|e|valid[_-]?(?:to|until)|deadline)=\d{10}(?:\d{3})?(?!\d)"
)
# An encoded quote may be meant, as in a file's name or in JSON, unless it ends an attribute.
_ENCODED_MARKUP = re.compile(r"""[<>] | "\s+[\w-]+= | \.\w+"$""", re.VERBOSE)

# Vimeo serves files too, but from other folders of player.vimeo.com.
_VIDEO_SITE = re.compile(
    r"""https?:// (?:
        (?:(?:www|m|music)\.)? (?P<youtube>youtube\.com|youtube-nocookie\.com|youtu\.be)
        | (?:www\.)? vimeo\.com
        | player\.vimeo\.com (?=/video/)
    ) (?P<path>/[^?\#]*|(?=[?\#]|$)) \?? (?P<query>[^\#]*)""",
    re.VERBOSE | re.IGNORECASE,
)
_YOUTUBE_PATH = re.compile(r"/(?:shorts|live|v)/([\w-]+)/?", re.ASCII)
_VIMEO_PATH = re.compile(
    r"(?:/channels/[^/]+|/(?:groups|showcase|album)/[^/]+/videos?|/manage/videos|/video)?"
    r"/(\d+)(?:/([0-9a-f]+))?/?"
)


def is_signed(url: object) -> bool:
    """Tell whether the URL carries a signature or an expiry, and so will stop working."""
    if not isinstance(url, str) or "?" not in url:
        return False
    query = url.partition("?")[2].lower()
    names = parse_qs(query).keys()
    return any(names >= each for each in _SIGNATURES) or bool(_EXPIRY.search(unquote(query)))


def without_signature(url: str) -> str:
    """Return the URL for a report. A signature would grant access to whoever reads that."""
    return url.partition("?")[0] if is_signed(url) else url


def has_markup(url: str) -> bool:
    """Tell whether some of the HTML around a URL was copied with it, encoded since or not."""
    if "<" in url or ">" in url or '"' in url:
        return True
    return "%" in url and bool(_ENCODED_MARKUP.search(unquote(url)))


def player_of(url: str) -> str | None:
    """Return the address of the player for a YouTube or Vimeo page, or for a player itself.

    Return "" for a page there that is not of one video, and None for any other URL.
    """
    parts = _VIDEO_SITE.match(url)
    if parts is None:
        return None
    path, query = parts["path"], parse_qs(parts["query"])
    if "embed" in path.split("/") or "//player." in parts[0].lower():
        return url
    if not parts["youtube"]:
        video = _VIMEO_PATH.fullmatch(path)
        if video is None:
            return ""
        # An unlisted video plays only with its key.
        key = video[2] or query.get("h", [""])[0]
        return f"https://player.vimeo.com/video/{video[1]}" + (f"?h={key}" if key.isalnum() else "")
    if parts["youtube"].lower() == "youtu.be":
        name = path.strip("/")
    elif video := _YOUTUBE_PATH.fullmatch(path):
        name = video[1]
    else:
        name = query.get("v", [""])[0]
    is_a_name = re.fullmatch(r"[\w-]+", name, re.ASCII)
    return f"https://www.youtube.com/embed/{name}" if is_a_name else ""


def mistake_in(field: str, url: str) -> str | None:
    """Return why a search engine cannot use a URL in this field of an image or video, or None."""
    if has_markup(url):
        return 'it holds <, > or ", so HTML was copied with it'
    player = None if field == "license" else player_of(url)
    if player is None or (field == "player_loc" and player == url):
        return None
    if field not in ("content_loc", "player_loc"):
        return "it is a page of YouTube or Vimeo, not an image"
    if not player:
        return "it is a page of YouTube or Vimeo, and not that of one video"
    return f"it is a page of YouTube or Vimeo; give {player} as player_loc in its place"
