"""Keeps what is good in imperfect input, and reports the rest."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from .errors import Reporter, SitemapError
from .protocol import MAX_MEDIA_PER_URL
from .values import SitemapVideo, Value, too_many

V = TypeVar("V", bound=Value)
T = TypeVar("T")


def with_outcome(error: SitemapError, outcome: str) -> SitemapError:
    """Add what was done about a problem to its message."""
    return SitemapError(error.code, f"{error} {outcome}", {**error.context, "problem": str(error)})


def salvage(kind: type[V], data: object, report: Reporter) -> V | None:
    """Validate, shortening or dropping bad optional fields. None if a required one is bad."""
    while True:
        try:
            return kind.model_validate(data)
        except SitemapError as error:
            repair = _repair(kind, data, error)
            if repair is None:
                report(with_outcome(error, f"The {kind.noun} is left out."))
                return None
            data, outcome = repair
            report(with_outcome(error, outcome))


def _repair(
    kind: type[Value], data: object, error: SitemapError
) -> tuple[dict[str, object], str] | None:
    """Return the data with the bad field shortened or dropped, and a sentence that says which."""
    field = error.context["field"]
    if not isinstance(data, Mapping) or field not in data:
        return None
    if "shortened" in error.context:
        return {**data, field: error.context["shortened"]}, "It is shortened."
    if field in kind.model_fields and kind.model_fields[field].is_required():
        return None
    return {name: value for name, value in data.items() if name != field}, "It is left out."


def salvage_video(data: object, page: str, report: Reporter) -> SitemapVideo | None:
    """Salvage a video, and drop a location of it that is the page's own URL."""
    video = salvage(SitemapVideo, data, report)
    if video is None:
        return None
    try:
        video.check_apart_from(page)
    except SitemapError as error:
        report(with_outcome(error, "It is left out."))
        return salvage_video({**vars(video), error.context["field"]: None}, page, report)
    return video


def usable_media(kind: type[Value], media: Iterable[T | None], report: Reporter) -> list[T]:
    """Return the images or videos that are not None, up to the limit for one URL."""
    kept = [item for item in media if item is not None]
    if len(kept) > MAX_MEDIA_PER_URL:
        report(with_outcome(too_many(kind, len(kept)), "The rest are left out."))
    return kept[:MAX_MEDIA_PER_URL]
