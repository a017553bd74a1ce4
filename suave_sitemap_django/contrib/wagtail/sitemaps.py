"""The section of a Wagtail site's pages."""

from collections.abc import Collection, Sequence
from typing import Any

from wagtail.contrib.sitemaps import Sitemap
from wagtail.images.models import Filter
from wagtail.models import get_page_models

from .images import images_used, rendition_urls

__all__ = ["PageSitemap", "sitemaps"]


class PageSitemap(Sitemap):  # type: ignore[misc]
    """Lists what Wagtail's own class lists, each page with the images of its live version."""

    image_rendition: str | None = "max-1600x1600"
    """None lists no images."""
    image_fields: Collection[str] | None = None
    """Names of the pages' fields and child relations. None stands for all."""

    def _images_by_key(self, keys: Sequence[Any]) -> list[tuple[Any, object, None]]:
        if self.image_rendition is None:
            return []
        self._check_options()
        uses = images_used(keys, self.image_fields)
        urls = rendition_urls(sorted({image for _, image in uses}), self.image_rendition)
        # No title: it is for editors, and often only the name of the uploaded file.
        return [(page, urls[image], None) for page, image in uses if image in urls]

    def _check_options(self) -> None:
        """Fail the section for a mistake that would silently cost all its images."""
        _ = Filter(self.image_rendition).operations  # raises for a bad spec
        if isinstance(self.image_fields, str):
            raise TypeError(f"image_fields takes a list of names, such as [{self.image_fields!r}]")
        for name in self.image_fields or ():
            if not any(hasattr(model, name) for model in get_page_models()):
                raise ValueError(f"image_fields names {name!r}, which no type of page has")


sitemaps = {"pages": PageSitemap}
