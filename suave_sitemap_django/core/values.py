"""What a sitemap lists. A value is valid once constructed, and holds just what will be written."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from . import cleaning
from .addresses import normalize_url
from .errors import SitemapCode, SitemapError, excerpt
from .media_fields import IMAGE_FIELDS, VIDEO_FIELDS, MediaField, Rule, TooLong
from .protocol import MAX_MEDIA_PER_URL

Url = Annotated[str, BeforeValidator(normalize_url)]
Loc = Annotated[str, BeforeValidator(cleaning.clean_loc)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(cleaning.clean_text)]
Moment = Annotated[datetime | date, BeforeValidator(cleaning.clean_moment)]
Priority = Annotated[float, BeforeValidator(lambda value: cleaning.clean_decimal(value, 1.0))]

_FIELD_CODES = {
    "loc": SitemapCode.INVALID_URL,
    "href": SitemapCode.INVALID_URL,
    "lastmod": SitemapCode.INVALID_DATE,
    "changefreq": SitemapCode.INVALID_CHANGE_FREQ,
    "priority": SitemapCode.INVALID_PRIORITY,
    "hreflang": SitemapCode.INVALID_HREFLANG,
    "images": SitemapCode.IMAGE_VALIDATION_FAILED,
    "videos": SitemapCode.VIDEO_VALIDATION_FAILED,
    "news": SitemapCode.NEWS_VALIDATION_FAILED,
}


class Value(BaseModel):
    """The base of all values. It raises SitemapError where pydantic raises ValidationError."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    noun: ClassVar[str]
    error_code: ClassVar[SitemapCode | None] = None

    @classmethod
    def refusal(cls, field: str, reason: str, **context: object) -> SitemapError:
        """Return the error for a bad value of one field."""
        code = cls.error_code or _FIELD_CODES.get(field, SitemapCode.INVALID_ARGUMENT)
        message = f"Invalid {cls.noun} {field}".rstrip() + f": {reason}."
        return SitemapError(code, message, {"field": field, **context})

    @classmethod
    def explain(cls, error: ValueError, field: str = "") -> SitemapError:
        """Return the refusal for pydantic's first error, or for a plain one about `field`."""
        if not isinstance(error, ValidationError):
            return cls.refusal(field, str(error))
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        place = (field, *first["loc"]) if field else first["loc"]
        if first["type"] == "extra_forbidden" and len(place) == 1:
            reason = f"no such field; use {', '.join(cls.model_fields)}"
        elif first["type"] not in {"value_error", "missing"}:
            reason = f"{reason[0].lower()}{reason[1:]}, got {excerpt(first['input'])}"
        return cls.refusal(str(place[0]) if place else "", reason)

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, data: object, handler: Callable[[object], Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as error:
            raise cls.explain(error) from None

    @classmethod
    def model_validate_json(cls, *args: Any, **kwargs: Any) -> Self:
        try:
            return super().model_validate_json(*args, **kwargs)
        except ValidationError as error:
            raise cls.explain(error) from None

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(deep=deep)
        return self.model_validate({**vars(copy), **update}) if update else copy

    def __setattr__(self, name: str, value: object) -> None:
        try:
            super().__setattr__(name, value)
        except ValidationError as error:
            raise self.explain(error) from None


class MediaValue(Value):
    """An image or a video. The rule for each field stands in `table`."""

    table: ClassVar[Mapping[str, MediaField]]
    located_by: ClassVar[tuple[str, ...]]
    """The first of these fields that is set tells one image or video from another."""

    @field_validator("*", mode="before")
    @classmethod
    def _clean(cls, value: object, info: ValidationInfo) -> object:
        field = cls.table.get(info.field_name or "")
        if field is None:  # a subclass has added it
            return value
        try:
            return field.clean(value)
        except TooLong as error:
            raise cls.refusal(field.name, str(error), shortened=error.shortened) from None

    @property
    def location(self) -> str:
        return next(filter(None, (getattr(self, name) for name in self.located_by)), "")


class SitemapImage(MediaValue):
    noun = "image"
    error_code = SitemapCode.IMAGE_VALIDATION_FAILED
    table = IMAGE_FIELDS
    located_by = ("loc",)

    loc: str
    caption: str | None = None
    geo_location: str | None = None
    title: str | None = None
    license: str | None = None


class SitemapVideo(MediaValue):
    noun = "video"
    error_code = SitemapCode.VIDEO_VALIDATION_FAILED
    table = VIDEO_FIELDS
    located_by = ("content_loc", "player_loc")

    thumbnail: str
    title: str
    description: str
    content_loc: str | None = None
    player_loc: str | None = None
    duration: int | None = None
    expiration: datetime | date | None = None
    rating: float | None = None
    view_count: int | None = None
    publication_date: datetime | date | None = None
    tags: list[str] = Field(default_factory=list)
    family_friendly: bool | None = None
    restriction: Rule | None = None
    requires_subscription: bool | None = None
    uploader: str | None = None
    platform: Rule | None = None
    live: bool | None = None

    @model_validator(mode="after")
    def _has_a_location(self) -> Self:
        if not (self.content_loc or self.player_loc):
            raise self.refusal("content_loc|player_loc", "give at least one of the two")
        return self

    def check_apart_from(self, page: str) -> None:
        """Raise if the video's file or player is the page that shows it."""
        for field in self.located_by:
            if getattr(self, field) == page:
                raise self.refusal(field, "it is the page's own URL; point it at the video")


class SitemapNews(Value):
    noun = "news story"
    error_code = SitemapCode.NEWS_VALIDATION_FAILED

    title: Text
    publication_date: Moment
    publication_name: Text
    publication_language: Annotated[str, BeforeValidator(cleaning.clean_news_language)]


class Alternate(Value):
    noun = "alternate"

    hreflang: Annotated[str, BeforeValidator(cleaning.clean_hreflang)]
    href: Url


class SitemapIndexEntry(Value):
    noun = "index entry"

    loc: Loc
    lastmod: Moment | None = None


def too_many(kind: type[Value], count: int) -> SitemapError:
    reason = f"a URL takes at most {MAX_MEDIA_PER_URL:,}, not {count:,}"
    return SitemapUrl.refusal(f"{kind.noun}s", reason, **{f"{kind.noun}_count": count})


class SitemapUrl(Value):
    model_config = ConfigDict(frozen=False, validate_assignment=True)
    noun = "page"

    loc: Loc
    lastmod: Moment | None = None
    changefreq: Annotated[str, BeforeValidator(cleaning.clean_change_freq)] | None = None
    priority: Priority | None = None
    images: list[SitemapImage] = Field(default_factory=list)
    videos: list[SitemapVideo] = Field(default_factory=list)
    alternates: list[Alternate] = Field(default_factory=list)
    news: SitemapNews | None = None

    @field_validator("images")
    @classmethod
    def _images_fit(cls, images: list[SitemapImage]) -> list[SitemapImage]:
        if len(images) > MAX_MEDIA_PER_URL:
            raise too_many(SitemapImage, len(images))
        return images

    @field_validator("videos")
    @classmethod
    def _videos_fit(cls, videos: list[SitemapVideo], info: ValidationInfo) -> list[SitemapVideo]:
        if len(videos) > MAX_MEDIA_PER_URL:
            raise too_many(SitemapVideo, len(videos))
        for video in videos:
            video.check_apart_from(info.data.get("loc", ""))
        return videos


def checked_url(url: SitemapUrl | Mapping[str, object]) -> SitemapUrl:
    """Return a valid SitemapUrl. Its lists are validated again, since edits to them go unseen."""
    if isinstance(url, SitemapUrl) and (url.images or url.videos or url.alternates):
        videos = [vars(video) if isinstance(video, Value) else video for video in url.videos]
        url = {**vars(url), "videos": videos}
    return SitemapUrl.model_validate(url)


def add_images_to_url(
    url: SitemapUrl, images: Iterable[SitemapImage | Mapping[str, object]]
) -> SitemapUrl:
    """Append images to the URL. If one is refused, none is added."""
    url.images = [*url.images, *map(SitemapImage.model_validate, images)]
    return url


def add_videos_to_url(
    url: SitemapUrl, videos: Iterable[SitemapVideo | Mapping[str, object]]
) -> SitemapUrl:
    """Append videos to the URL. If one is refused, none is added."""
    url.videos = [*url.videos, *map(SitemapVideo.model_validate, videos)]
    return url


class SitemapImageExtension:
    def add_image(self, url: SitemapUrl, image: SitemapImage | Mapping[str, object]) -> None:
        add_images_to_url(url, [image])


class SitemapVideoExtension:
    def add_video(self, url: SitemapUrl, video: SitemapVideo | Mapping[str, object]) -> None:
        add_videos_to_url(url, [video])
