"""The table of extensions: every tag of a page beyond the protocol's own four."""

from ..common.pages import Story
from ..core import markup
from ..core.errors import Reporter
from ..core.values import SitemapImage, SitemapNews, SitemapVideo
from .elements import Element, Extension
from .links import Links
from .locations import Locations
from .values import MediaValues, Values


class _Stories(Values):
    def render_one(
        self, value: object, page: str, site: Locations, report: Reporter
    ) -> Element | None:
        if isinstance(value, Story):
            return "", markup.news_xml(value.news, value.details)
        return super().render_one(value, page, site, report)


EXTENSIONS: dict[str, Extension] = {
    "alternates": Links(),
    "images": MediaValues(SitemapImage, lambda image: markup.image_xml(vars(image)), ("loc",)),
    "videos": MediaValues(SitemapVideo, markup.video_xml, ("content_loc", "player_loc")),
    "news": _Stories(SitemapNews, markup.news_xml),
}
"""By the name that a reader gives its tags, which is also their key in get_urls(). In the order
in which they are written."""
