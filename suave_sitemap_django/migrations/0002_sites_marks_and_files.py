import hashlib
import os
from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.core.files.storage import FileSystemStorage, storages
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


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


class Migration(migrations.Migration):
    dependencies = [
        ("suave_sitemap_django", "0001_initial"),
    ]

    operations = [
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
            name="last_held",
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
            fill_in_the_state, migrations.RunPython.noop, hints={"model_name": "section"}
        ),
        # With a default, so that it can be added again on the way back.
        migrations.AlterField(
            model_name="build", name="ok", field=models.BooleanField(default=True)
        ),
        migrations.RemoveField(model_name="build", name="ok"),
        migrations.RemoveField(model_name="section", name="modified"),
    ]
