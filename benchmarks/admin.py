"""What someone waits for in the admin."""

from suave_sitemap_django.status.lookup import Lookup
from suave_sitemap_django.status.viewer import Viewer

from .measuring import expect, median_seconds, publish
from .sitemaps import live_products


def look_up(urls):
    """The slower of two look-ups: of the last page, and of one that is not listed."""
    publish()
    viewer = Viewer("localhost")

    def seconds_for(path, answer):
        def ask():
            lookup = Lookup(path, viewer)
            expect(lookup.verdict[0] == answer and not lookup.history, lookup.verdict)

        return median_seconds(ask, 3)

    listed = seconds_for(live_products().last().get_absolute_url(), "Listed.")
    return {"seconds": max(listed, seconds_for("/products/0/none/", "Not listed."))}
