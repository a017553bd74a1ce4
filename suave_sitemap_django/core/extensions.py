"""Add images and videos to a URL. Assignment validates, so a refused call changes nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

from .values import SitemapImage, SitemapUrl, SitemapVideo

ImageLike = SitemapImage | Mapping[str, Any]
VideoLike = SitemapVideo | Mapping[str, Any]


def add_images_to_url(url: SitemapUrl, images: Iterable[ImageLike]) -> SitemapUrl:
    url.images = [*url.images, *map(SitemapImage.model_validate, images)]
    return url


def add_videos_to_url(url: SitemapUrl, videos: Iterable[VideoLike]) -> SitemapUrl:
    url.videos = [*url.videos, *map(SitemapVideo.model_validate, videos)]
    return url


class SitemapImageExtension:
    def add_image(self, url: SitemapUrl, image: ImageLike) -> None:
        add_images_to_url(url, [image])


class SitemapVideoExtension:
    def add_video(self, url: SitemapUrl, video: VideoLike) -> None:
        add_videos_to_url(url, [video])
