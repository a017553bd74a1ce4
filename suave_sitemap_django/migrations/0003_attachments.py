"""Stores each attachment once."""

from typing import Any

from django.db import migrations, models

import suave_sitemap_django.models.fields
from suave_sitemap_django.coercion import URL_FIELDS
from suave_sitemap_django.models.locations import identity_of, location_of

_LOCATED_BY = {"AttachedImage": ("loc",), "AttachedVideo": ("content_loc", "player_loc")}
_NOT_VALUES = ("id", "content_type_id", "object_id", "identity")
_BLANK: tuple[object, ...] = (None, "", [])
_BATCH = 1000


def store_once(apps: Any, schema_editor: Any) -> None:
    """Twins become one row. One whose values contradict it stays beside it, for an editor."""
    using = schema_editor.connection.alias
    content_types = apps.get_model("contenttypes", "ContentType").objects.using(using)
    for name, located_by in _LOCATED_BY.items():
        rows = apps.get_model("suave_sitemap_django", name).objects.using(using)
        labels = {}
        contradicting: dict[str, list[Any]] = {}
        last = 0
        while batch := list(rows.filter(pk__gt=last).order_by("pk")[:_BATCH]):
            last = batch[-1].pk
            for kind in content_types.filter(pk__in={row.content_type_id for row in batch}):
                labels[kind.pk] = f"{kind.app_label}.{kind.model}"
            identities = {}
            for row in batch:
                location = location_of(next(filter(None, map(vars(row).get, located_by)), None))
                if identity := identity_of(labels[row.content_type_id], row.object_id, location):
                    identities[row] = identity
            _identify(rows, identities, contradicting)


def _identify(rows: Any, identities: dict[Any, str], contradicting: dict[str, list[Any]]) -> None:
    holders = {row.identity: row for row in rows.filter(identity__in=identities.values())}
    for row, identity in identities.items():
        holder = holders.setdefault(identity, row)
        if holder is row:
            row.identity = identity
            continue
        for twin in (holder, *contradicting.get(identity, ())):
            if (additions := _additions(twin, row)) is not None:
                vars(twin).update(additions)
                rows.filter(pk=twin.pk).update(**additions)
                rows.filter(pk=row.pk).delete()
                break
        else:
            contradicting.setdefault(identity, []).append(row)
    rows.bulk_update([row for row in identities if row.identity], ["identity"], batch_size=200)


def _additions(holder: Any, twin: Any) -> dict[str, Any] | None:
    """The values that only the twin has. None if the two have different values for a field."""
    additions = {}
    for name in (field.attname for field in twin._meta.concrete_fields):
        ours, theirs = getattr(holder, name), getattr(twin, name)
        if name in _NOT_VALUES or theirs in _BLANK or ours == theirs:
            continue
        if ours in _BLANK:
            additions[name] = theirs
        elif name not in URL_FIELDS or not location_of(ours) == location_of(theirs) != "":
            return None
    return additions


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("suave_sitemap_django", "0002_sites_marks_and_files"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="attachedimage",
            options={
                "ordering": ["id"],
                "verbose_name": "sitemap image",
                "verbose_name_plural": "sitemap images",
            },
        ),
        migrations.AlterModelOptions(
            name="attachedvideo",
            options={
                "ordering": ["id"],
                "verbose_name": "sitemap video",
                "verbose_name_plural": "sitemap videos",
            },
        ),
        migrations.AddField(
            model_name="attachedimage",
            name="identity",
            field=suave_sitemap_django.models.fields.IdentityField(
                editable=False, max_length=64, null=True
            ),
        ),
        migrations.AddField(
            model_name="attachedvideo",
            name="identity",
            field=suave_sitemap_django.models.fields.IdentityField(
                editable=False, max_length=64, null=True
            ),
        ),
        migrations.AlterField(
            model_name="attachedimage",
            name="caption",
            field=models.TextField(blank=True, verbose_name="caption"),
        ),
        migrations.AlterField(
            model_name="attachedimage",
            name="title",
            field=models.TextField(blank=True, verbose_name="title"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="description",
            field=models.TextField(verbose_name="description"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="duration",
            field=models.PositiveIntegerField(
                blank=True, help_text="In seconds.", null=True, verbose_name="duration"
            ),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="expiration",
            field=suave_sitemap_django.models.fields.MomentField(
                blank=True,
                help_text="2025-03-09, or 2025-03-09 08:30.",
                null=True,
                verbose_name="expiration",
            ),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="family_friendly",
            field=models.BooleanField(blank=True, null=True, verbose_name="family friendly"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="live",
            field=models.BooleanField(blank=True, null=True, verbose_name="live"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="platform",
            field=models.JSONField(blank=True, null=True, verbose_name="platforms"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="publication_date",
            field=suave_sitemap_django.models.fields.MomentField(
                blank=True,
                help_text="2025-03-09, or 2025-03-09 08:30.",
                null=True,
                verbose_name="publication date",
            ),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="rating",
            field=models.FloatField(
                blank=True, help_text="From 0.0 to 5.0.", null=True, verbose_name="rating"
            ),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="requires_subscription",
            field=models.BooleanField(blank=True, null=True, verbose_name="requires subscription"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="restriction",
            field=models.JSONField(blank=True, null=True, verbose_name="countries"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="tags",
            field=models.JSONField(blank=True, default=list, verbose_name="tags"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="title",
            field=models.TextField(verbose_name="title"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="uploader",
            field=models.TextField(blank=True, verbose_name="uploader"),
        ),
        migrations.AlterField(
            model_name="attachedvideo",
            name="view_count",
            field=models.PositiveBigIntegerField(blank=True, null=True, verbose_name="view count"),
        ),
        migrations.AddConstraint(
            model_name="attachedimage",
            constraint=models.UniqueConstraint(
                fields=("identity",), name="suave_attachedimage_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="attachedvideo",
            constraint=models.UniqueConstraint(
                fields=("identity",), name="suave_attachedvideo_once"
            ),
        ),
        # Last, since PostgreSQL alters no table whose rows the same transaction has changed.
        migrations.RunPython(store_once, migrations.RunPython.noop),
    ]
