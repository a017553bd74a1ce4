import django.db.models.deletion
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

import suave_sitemap_django.models.fields


def create_lease(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    # Were a build to insert it inside a transaction, a second build would block on that insert.
    leases = apps.get_model("suave_sitemap_django", "Lease")._base_manager
    leases.using(schema_editor.connection.alias).create(pk=1)


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
    ]

    operations = [
        migrations.CreateModel(
            name="Build",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("started", models.BigIntegerField()),
                ("seconds", models.FloatField()),
                ("ok", models.BooleanField()),
                ("sections", models.PositiveIntegerField()),
                ("shards_written", models.PositiveIntegerField()),
                ("problem_count", models.PositiveBigIntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                ("id", models.PositiveSmallIntegerField(primary_key=True, serialize=False)),
                ("token", models.BigIntegerField(default=0)),
                ("expires", models.FloatField(default=0)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PendingUrl",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("base_url", models.TextField()),
                ("url", models.TextField()),
                ("not_before", models.FloatField(default=0)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RetiredFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.CharField(max_length=100)),
                ("storage", models.CharField(max_length=100)),
                ("path", models.TextField()),
                ("retired", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Section",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.CharField(db_index=True, max_length=100)),
                ("name", models.CharField(max_length=100)),
                ("base_url", models.TextField(blank=True)),
                ("key_kind", models.TextField(blank=True)),
                ("model_labels", models.JSONField(default=list)),
                ("next_number", models.PositiveIntegerField(default=1)),
                ("modified", models.BigIntegerField(null=True)),
                ("last_built", models.BigIntegerField(default=0)),
                ("last_report", models.JSONField(default=dict)),
            ],
            options={
                "verbose_name": "sitemap status",
                "verbose_name_plural": "sitemap status",
                "abstract": False,
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="KeyRange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lower", models.TextField(null=True)),
                ("upper", models.TextField(null=True)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("bad_rows", models.PositiveIntegerField(default=0)),
                ("problems", models.JSONField(default=list)),
                ("problem_count", models.PositiveIntegerField(default=0)),
                ("shard_numbers", models.JSONField(default=list)),
                (
                    "section",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="suave_sitemap_django.section",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AttachedImage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("object_id", models.CharField(max_length=255)),
                (
                    "loc",
                    models.TextField(
                        help_text="A full URL, or a path such as /media/stool.jpg.",
                        verbose_name="URL",
                    ),
                ),
                ("title", models.TextField(blank=True)),
                ("caption", models.TextField(blank=True)),
                ("geo_location", models.TextField(blank=True, verbose_name="place")),
                ("license", models.TextField(blank=True, verbose_name="licence URL")),
                (
                    "content_type",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="contenttypes.contenttype",
                    ),
                ),
            ],
            options={
                "verbose_name": "sitemap image",
                "ordering": ["id"],
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["content_type", "object_id"], name="suave_sitem_content_9ab9bb_idx"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="AttachedVideo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("object_id", models.CharField(max_length=255)),
                ("title", models.TextField()),
                ("description", models.TextField()),
                ("thumbnail", models.TextField(verbose_name="thumbnail URL")),
                (
                    "content_loc",
                    models.TextField(
                        blank=True, help_text="This, a player, or both.", verbose_name="file URL"
                    ),
                ),
                ("player_loc", models.TextField(blank=True, verbose_name="player URL")),
                (
                    "duration",
                    models.PositiveIntegerField(blank=True, help_text="In seconds.", null=True),
                ),
                (
                    "publication_date",
                    suave_sitemap_django.models.fields.MomentField(
                        blank=True, help_text="2025-03-09, or 2025-03-09 08:30.", null=True
                    ),
                ),
                (
                    "expiration",
                    suave_sitemap_django.models.fields.MomentField(
                        blank=True, help_text="2025-03-09, or 2025-03-09 08:30.", null=True
                    ),
                ),
                ("rating", models.FloatField(blank=True, help_text="From 0.0 to 5.0.", null=True)),
                ("view_count", models.PositiveBigIntegerField(blank=True, null=True)),
                ("uploader", models.TextField(blank=True)),
                ("family_friendly", models.BooleanField(blank=True, null=True)),
                ("requires_subscription", models.BooleanField(blank=True, null=True)),
                ("live", models.BooleanField(blank=True, null=True)),
                ("tags", models.JSONField(blank=True, default=list)),
                ("restriction", models.JSONField(blank=True, null=True)),
                ("platform", models.JSONField(blank=True, null=True)),
                (
                    "content_type",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="contenttypes.contenttype",
                    ),
                ),
            ],
            options={
                "verbose_name": "sitemap video",
                "ordering": ["id"],
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["content_type", "object_id"], name="suave_sitem_content_c31f44_idx"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Shard",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("storage", models.CharField(max_length=100)),
                ("path", models.TextField()),
                ("digest", models.CharField(max_length=64)),
                ("size", models.PositiveIntegerField()),
                ("xml_size", models.PositiveIntegerField()),
                ("urls", models.PositiveIntegerField()),
                ("modified", models.BigIntegerField()),
                (
                    "section",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shards",
                        to="suave_sitemap_django.section",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("section", "number"), name="suave_sitemap_shard_number"
                    )
                ],
            },
        ),
        migrations.RunPython(
            create_lease, migrations.RunPython.noop, hints={"model_name": "lease"}
        ),
    ]
