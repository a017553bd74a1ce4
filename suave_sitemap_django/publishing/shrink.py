"""The shrink guard: a sudden fall is more often a fault than a wish."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from typing_extensions import TypedDict

from ..core.errors import SitemapCode
from ..pages import Problem

DAY = 86_400
_HOUR = 3600
_SMALLEST_FALLS = {"URLs": 1000, "images": 1000, "videos": 1000, "sites": 5}

Counts = Mapping[str, int]
"""By the nouns above."""


class Peak(TypedDict):
    """Counts that were published until some time in an hour."""

    until: float
    counts: dict[str, int]


def total(many: Iterable[Counts]) -> Counts:
    sums: dict[str, int] = {}
    for counts in many:
        for noun, count in counts.items():
            sums[noun] = sums.get(noun, 0) + count
    return sums


@dataclass(frozen=True)
class Change:
    """The counts of a section or a site, as published and as they would be."""

    peaks: Sequence[Peak]
    before: Counts
    after: Counts
    now: float

    @property
    def falls(self) -> list[str]:
        return [noun for noun, count in self.before.items() if self.after.get(noun, 0) < count]

    def objection(self, subject: str, max_shrink: float) -> Problem | None:
        for noun in self.falls:
            left = self.after.get(noun, 0)
            most = max([self.before[noun], *(peak["counts"].get(noun, 0) for peak in self._recent)])
            if most - left >= _SMALLEST_FALLS[noun] and most - left > max_shrink * most:
                reason = (
                    f"{subject} would have {left:,} {noun}, and had {most:,} within the last day, "
                    "so what is published stays. If that is meant, build with --force. "
                    "Otherwise it is published a day after it was first held."
                )
                return Problem(code=SitemapCode.SHRANK.value, reason=reason)
        return None

    def peaks_after(self) -> list[Peak]:
        """At most one for each hour, however many builds there are."""
        peaks = self._recent
        if not self.falls:
            return peaks
        counts = dict(self.before)
        if peaks and peaks[-1]["until"] // _HOUR == self.now // _HOUR:
            earlier = peaks.pop()["counts"]
            counts = {noun: max(count, earlier.get(noun, 0)) for noun, count in counts.items()}
        return [*peaks, Peak(until=self.now, counts=counts)]

    @property
    def _recent(self) -> list[Peak]:
        return [peak for peak in self.peaks if abs(self.now - peak["until"]) < DAY]
