"""The table of extensions: every tag of a page beyond the protocol's own four."""

from ..core import markup
from ..core.values import SitemapImage, SitemapNews, SitemapVideo
from .elements import Extension
from .links import Links
from .values import MediaValues, Values

EXTENSIONS: dict[str, Extension] = {
    "alternates": Links(),
    "images": MediaValues(SitemapImage, lambda image: markup.image_xml(vars(image)), ("loc",)),
    "videos": MediaValues(SitemapVideo, markup.video_xml, ("content_loc", "player_loc")),
    "news": Values(SitemapNews, markup.news_xml),
}
"""By the name that a reader gives its tags, which is also their key in get_urls(). In the order
in which they are written."""
