"""The marks that a build has read: objects that have changed, and wait to be published."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Self

from django.db.models import Q

from ..common.database import reconnecting, update_where_in
from ..compat.vendors import delete_by_id
from ..models import Exclusion, Mark, Section


class Marks:
    def __init__(self, rows: Sequence[Mark] = ()) -> None:
        self._rows = rows
        # By site, and then by section and model. An empty site or section stands for all.
        self._keys: dict[str, dict[tuple[str, str], set[str | None]]] = {}
        for mark in rows:
            of_site = self._keys.setdefault(mark.site, defaultdict(set))
            of_site[mark.section, mark.model].add(mark.key)

    @classmethod
    @reconnecting
    def waiting(cls, *conditions: Q) -> Self:
        return cls(list(Mark.objects.filter(*conditions)))

    def __bool__(self) -> bool:
        return bool(self._rows)

    @property
    def sites(self) -> set[str] | None:
        """The names of the marked sites, or None if any mark is for every site."""
        return None if "" in self._keys else set(self._keys)

    def concern_site(self, name: str) -> bool:
        return "" in self._keys or name in self._keys

    def concern(self, section: Section, models: Collection[str] | None) -> bool:
        """Tell whether any mark is for this section and for one of these models, or any model."""
        return any(self._groups(section, models))

    def may_concern(self, section: Section) -> bool:
        """Tell whether to open a section. One that was never opened may list any model."""
        is_known = section.model_labels or section.base_url
        return self.concern(section, section.model_labels if is_known else None)

    def keys_for(self, section: Section, models: Collection[str]) -> set[str | None]:
        """Return the marked keys, among which None stands for every row."""
        return set().union(*self._groups(section, models))

    def _groups(
        self, section: Section, models: Collection[str] | None
    ) -> Iterator[set[str | None]]:
        for site in ("", section.site_id):
            for (name, model), keys in self._keys.get(site, {}).items():
                if model == Exclusion._meta.label:  # a pattern may match any page
                    yield {None}
                elif name in ("", section.name) and (models is None or model in models):
                    yield keys

    def set_awaited(self) -> None:
        """Have the running build publish these before it ends, whatever it was asked to build."""
        ids = [mark.pk for mark in self._rows if not mark.is_awaited]
        update_where_in(Mark.objects.all(), "pk", ids, is_awaited=True)

    def delete(self) -> None:
        """Delete these marks by id, since a mark with a lower id may not be committed yet."""
        delete_by_id(Mark, [mark.pk for mark in self._rows])
