"""Counts attached media whose object is gone. They are kept, since the object may come back."""

from contextlib import suppress

from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import Model

from ..common.queries import ROWS_PER_QUERY, forget_queries
from ..models import AttachedImage, AttachedVideo


def count_orphans() -> int:
    orphans = 0
    for attachments in (AttachedImage.objects.order_by(), AttachedVideo.objects.order_by()):
        for content_type in attachments.values_list("content_type", flat=True).distinct():
            model = ContentType.objects.get_for_id(content_type).model_class()
            of_type = attachments.filter(content_type=content_type)
            # Not iterator(): pgbouncer loses its cursor between two transactions.
            rows = unread = of_type.order_by("pk").values_list("pk", "object_id")
            while batch := dict(unread[:ROWS_PER_QUERY]):
                existing = _existing(model, list(batch.values())) if model else set()
                orphans += sum(object_id not in existing for object_id in batch.values())
                unread = rows.filter(pk__gt=max(batch))
                forget_queries()
    return orphans


def _existing(model: type[Model], ids: list[str]) -> set[str]:
    keys = []
    for object_id in ids:
        with suppress(ValidationError):
            keys.append(model._meta.pk.to_python(object_id))
    return set(map(str, model._base_manager.filter(pk__in=keys).values_list("pk", flat=True)))
