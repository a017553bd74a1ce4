"""The images and videos of one page to XML. An unusable one is reported and left out."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qs

from ..coercion import URL_FIELDS, absolute_url, media_values
from ..core import markup
from ..core.errors import Reporter, SitemapCode, SitemapError, describe, excerpt
from ..core.fields import clean_text
from ..core.salvage import salvage, salvage_video, usable_media, with_outcome
from ..core.urls import normalize_url
from ..core.values import SitemapImage, SitemapVideo, Value
from ..database import FATAL

# The query parameters of S3 and GCS (both signature versions), CloudFront and Azure.
_SIGNATURES = (
    {"x-amz-signature"},
    {"x-goog-signature"},
    {"signature", "expires"},
    {"signature", "key-pair-id"},
    {"sig", "se"},
    {"sig", "sv"},
)
_IMAGE_FIELDS = dict(SitemapImage.model_fields)


class MediaWriter:
    def __init__(self, origin: str, report: Reporter) -> None:
        self._origin = origin
        self._report = report

    def xml(self, page: str, images: Sequence[object], videos: Sequence[object]) -> str:
        """An exception in either list stands for media that could not be had."""
        xml = "".join(usable_media(SitemapImage, map(self._image, images), self._report))
        if videos:
            written = (self._video(video, page) for video in videos)
            xml += "".join(usable_media(SitemapVideo, written, self._report))
        return xml

    def _image(self, given: object) -> str | None:
        if type(given) is dict and (ordinary := self._ordinary_image(given)):
            return markup.image_xml(ordinary)
        values = self._values(SitemapImage, given)
        image = None if values is None else salvage(SitemapImage, values, self._report)
        return markup.image_xml(vars(image)) if image else None

    def _ordinary_image(self, given: dict[str, Any]) -> dict[str, str | None] | None:
        """Spares the model for an image that is all text and has nothing to report."""
        if not given.keys() <= _IMAGE_FIELDS.keys():
            return None
        image: dict[str, str | None] = {}
        for field in _IMAGE_FIELDS:
            value = given.get(field)
            if value is None:
                continue
            if type(value) is not str:
                return None
            if field not in URL_FIELDS:
                image[field] = clean_text(value) or None
            elif "?" in value and _is_signed(value):
                return None
            else:
                try:
                    image[field] = normalize_url(absolute_url(value, self._origin))
                except ValueError:
                    return None
        return image if "loc" in image else None

    def _video(self, given: object, page: str) -> str | None:
        values = self._values(SitemapVideo, given)
        video = None if values is None else salvage_video(values, page, self._report)
        return markup.video_xml(video) if video else None

    def _values(self, kind: type[Value], given: object) -> dict[str, Any] | None:
        try:
            if isinstance(given, Exception):
                raise given
            data = vars(given) if isinstance(given, kind) else given
            if not isinstance(data, Mapping):
                raise TypeError(f"expected a dict or a {kind.__name__}, not {excerpt(given)}")
            values = media_values(data, self._origin)
        except FATAL:
            raise
        except Exception as error:
            unusable = kind.refusal("", describe(error).rstrip("."))
            self._report(with_outcome(unusable, "It is left out."))
            return None
        return self._without_signed_urls(kind, values)

    def _without_signed_urls(
        self, kind: type[Value], values: dict[str, Any]
    ) -> dict[str, Any] | None:
        signed = [name for name in values if name in URL_FIELDS and _is_signed(values[name])]
        for name in signed:
            # The signature grants access, so it stays out of the report too.
            address = excerpt(values.pop(name).partition("?")[0])
            message = (
                f"The {kind.noun} URL {address} is signed and will expire, so it is left out. "
                "Use public URLs: querystring_auth=False, or a custom_domain, in django-storages."
            )
            self._report(SitemapError(SitemapCode.SIGNED_URL, message, {"field": name}))
        still_located = values.keys() & {"loc", "content_loc", "player_loc"}
        return None if signed and ("thumbnail" in signed or not still_located) else values


def _is_signed(url: object) -> bool:
    if not isinstance(url, str) or "?" not in url:
        return False
    parameters = parse_qs(url.partition("?")[2].lower()).keys()
    return any(parameters >= signature for signature in _SIGNATURES)
