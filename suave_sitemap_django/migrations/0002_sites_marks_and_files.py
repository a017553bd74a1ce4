import hashlib
import os
from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.core.files.storage import FileSystemStorage, storages
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

import suave_sitemap_django.models.fields
from suave_sitemap_django.models.locations import identity_of, location_of

_LOCATED_BY = {"AttachedImage": ("loc",), "AttachedVideo": ("content_loc", "player_loc")}
_URL_FIELDS = ("loc", "license", "thumbnail", "content_loc", "player_loc")
_NOT_VALUES = ("id", "content_type_id", "object_id", "identity")
_BLANK: tuple[object, ...] = (None, "", [])
_BATCH = 1000


def fill_in_the_state(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    def rows(name: str) -> Any:
        model = apps.get_model("suave_sitemap_django", name)
        return model.objects.using(schema_editor.connection.alias)

    rows("Lease").get_or_create(pk=2)
    rows("Build").update(status="succeeded")
    rows("Build").filter(ok=False).update(status="failed")
    for section in rows("Section").all():
        _count(section, rows("Shard").filter(section=section), rows("KeyRange"))
    for site in set(rows("Section").values_list("site", flat=True)):
        sections = rows("Section").filter(site=site)
        shards = rows("Shard").filter(section__in=sections).order_by("section", "number")
        rows("SiteIndex").create(name=site, **_index_of(site, list(sections), shards))
    for files in (rows("Shard"), rows("RetiredFile")):
        for alias in set(files.values_list("storage", flat=True)):
            files.filter(storage=alias).update(storage=_where_files_are(alias))


def _count(section: Any, shards: Any, ranges: Any) -> None:
    urls = dict(shards.values_list("number", "urls"))
    for each in ranges.filter(section=section):
        each.rows = each.bad_rows + sum(urls.get(number, 0) for number in each.shard_numbers)
        each.last_read = section.last_built
        each.save(update_fields=["rows", "last_read"])
    section.label, section.outcome = section.name, section.last_report.get("outcome", "")
    section.shard_count, section.urls = len(urls), sum(urls.values())
    has_failed = section.outcome in ("failed", "withheld")
    section.last_succeeded = (section.modified or 0) if has_failed else section.last_built
    section.save()


def _index_of(site: str, sections: list[Any], shards: Any) -> dict[str, Any]:
    latest = max(sections, key=lambda section: (bool(section.base_url), section.last_built))
    dates = [section.modified for section in sections if section.modified is not None]
    index = {"modified": max(dates, default=None), "last_built": latest.last_built}
    if not latest.base_url:
        return index
    scheme, _, domain = latest.base_url.partition("://")
    listed = [latest.base_url, (), list(shards.values_list("section__name", "number", "modified"))]
    return {
        **index,
        "host": domain.removesuffix(":443" if scheme == "https" else ":80"),
        "settings": {
            "(name)": site,
            "BASE_URL": latest.base_url,
            "SITEMAPS": "",
            "EXTRA_SITEMAPS": [],
        },
        "digest": hashlib.sha256(repr(listed).encode()).hexdigest(),
    }


def _where_files_are(alias: str) -> str:
    """Without MEDIA_ROOT they were written below BASE_DIR, where the alias does not lead."""
    storage = storages[alias] if alias in settings.STORAGES else None
    base_dir = getattr(settings, "BASE_DIR", None)
    if isinstance(storage, FileSystemStorage) and not storage.base_location and base_dir:
        return os.path.abspath(str(base_dir))
    return alias


def keep_files_as_they_come(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """PostgreSQL would spend half of each INSERT trying to compress what is gzipped already."""
    if schema_editor.connection.vendor == "postgresql":
        table = apps.get_model("suave_sitemap_django", "FileChunk")._meta.db_table
        schema_editor.execute(f'ALTER TABLE "{table}" ALTER COLUMN "data" SET STORAGE EXTERNAL')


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
        elif name not in _URL_FIELDS or not location_of(ours) == location_of(theirs) != "":
            return None
    return additions


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("suave_sitemap_django", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Export",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.CharField(db_index=True, max_length=100)),
                ("storage", models.TextField()),
                ("folder", models.CharField(blank=True, db_index=True, max_length=255)),
                ("backlog", models.PositiveBigIntegerField(db_index=True, default=1)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RequestedBuild",
            fields=[
                ("site", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("tried", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ExportedFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("expires", models.FloatField(db_index=True, null=True)),
                (
                    "export",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="suave_sitemap_django.export",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=255)),
                ("key", models.TextField(null=True)),
                ("site", models.CharField(blank=True, max_length=100)),
                ("section", models.CharField(blank=True, max_length=100)),
                ("created", models.FloatField()),
                ("is_awaited", models.BooleanField(default=False)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("retry_at", models.FloatField(default=0)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SiteIndex",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("host", models.CharField(blank=True, db_index=True, max_length=255)),
                ("settings", models.JSONField(default=dict)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("modified", models.BigIntegerField(null=True)),
                ("date_is_shared", models.BooleanField(default=False)),
                ("cache_seconds", models.PositiveIntegerField(null=True)),
                ("error", models.TextField(blank=True)),
                ("last_built", models.FloatField(default=0)),
                ("seconds", models.FloatField(default=0)),
                ("peaks", models.JSONField(default=list)),
                ("site_peaks", models.JSONField(default=list)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="build",
            name="alive_until",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="build",
            name="error",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="build",
            name="kind",
            field=models.CharField(
                choices=[("full", "full"), ("partial", "partial"), ("watch", "watcher")],
                default="full",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="build",
            name="status",
            field=models.CharField(
                choices=[
                    ("running", "running"),
                    ("succeeded", "succeeded"),
                    ("failed", "failed"),
                    ("interrupted", "interrupted"),
                    ("lost", "never heard from again"),
                ],
                default="running",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="build",
            name="token",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="keyrange",
            name="last_read",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="keyrange",
            name="rows",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="cache_seconds",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="section",
            name="first_held",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="section",
            name="images",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="is_news",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="section",
            name="label",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="section",
            name="last_failed",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="last_marked",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="last_succeeded",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="outcome",
            field=models.CharField(blank=True, max_length=20),
        ),
        migrations.AddField(
            model_name="section",
            name="peaks",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="section",
            name="shard_count",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="urls",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="section",
            name="videos",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="shard",
            name="date_is_shared",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="shard",
            name="first_url",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="shard",
            name="images",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="shard",
            name="videos",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="build",
            name="problem_count",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="build",
            name="seconds",
            field=models.FloatField(default=0),
        ),
        migrations.AlterField(
            model_name="build",
            name="sections",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="build",
            name="shards_written",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="retiredfile",
            name="storage",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="shard",
            name="storage",
            field=models.TextField(blank=True),
        ),
        migrations.CreateModel(
            name="FileChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(max_length=255)),
                ("position", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("path", "position"), name="suave_sitemap_chunk_position"
                    )
                ],
            },
        ),
        migrations.AlterField(
            model_name="section",
            name="site",
            field=models.ForeignKey(
                db_column="site",
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sections",
                to="suave_sitemap_django.siteindex",
            ),
        ),
        migrations.RunPython(
            keep_files_as_they_come, migrations.RunPython.noop, hints={"model_name": "filechunk"}
        ),
        migrations.RunPython(
            fill_in_the_state, migrations.RunPython.noop, hints={"model_name": "section"}
        ),
        # With a default, so that it can be added again on the way back.
        migrations.AlterField(
            model_name="build", name="ok", field=models.BooleanField(default=True)
        ),
        migrations.RemoveField(model_name="build", name="ok"),
        migrations.RemoveField(model_name="section", name="modified"),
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
        migrations.RunPython(
            store_once, migrations.RunPython.noop, hints={"model_name": "attachedimage"}
        ),
    ]
