"""Holds give way to daily counts and alarms, and a failure is noted on its section's row."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def _rows(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor, name: str) -> Any:
    model = apps.get_model("suave_sitemap_django", name)
    return model.objects.using(schema_editor.connection.alias)


def unpack_reports(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A section that was held counts as failed, so the next build of any site reads it."""
    sections = _rows(apps, schema_editor, "Section")
    for key in list(sections.values_list("pk", flat=True)):
        section = sections.get(pk=key)
        problems = section.last_report.get("problems", [])
        section.problem_count = section.last_report.get("problem_count", 0)
        if section.outcome == "failed" and problems:
            failure = problems.pop(0)
            section.error_code, section.error = failure["code"], failure["reason"]
            section.problem_count = max(0, section.problem_count - 1)
        if section.outcome in ("failed", "withheld"):
            section.needs_reading, section.unpublished_problems = True, problems
        section.save()


def pack_reports(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for section in _rows(apps, schema_editor, "Section").all():
        problems = [{"code": section.error_code, "reason": section.error}] if section.error else []
        section.last_report = {
            "site": section.site_id,
            "section": section.label,
            "outcome": section.outcome or "unchanged",
            "problems": problems,
            "problem_count": section.problem_count + len(problems),
        }
        section.save()


def _id() -> tuple[str, Any]:
    options = {"auto_created": True, "primary_key": True, "serialize": False, "verbose_name": "ID"}
    return "id", models.BigAutoField(**options)


def _section() -> tuple[str, Any]:
    return "section", models.ForeignKey(
        null=True,
        on_delete=django.db.models.deletion.CASCADE,
        related_name="+",
        to="suave_sitemap_django.section",
    )


_STATE = {"abstract": False, "default_permissions": ()}


class Migration(migrations.Migration):
    dependencies = [("suave_sitemap_django", "0002_sites_marks_and_files")]

    operations = [
        migrations.AlterModelOptions(
            "section",
            {
                "default_permissions": ("view",),
                "permissions": [
                    ("build_sitemaps", "Can start a build of the sitemaps"),
                    ("dismiss_sharp_fall", "Can dismiss the alarm for a sharp fall"),
                ],
                "verbose_name": "sitemap status",
                "verbose_name_plural": "sitemap status",
            },
        ),
        migrations.AddField("lease", "will_follow_up", models.BooleanField(default=True)),
        migrations.AddField("section", "needs_reading", models.BooleanField(default=False)),
        migrations.AddField("section", "problem_count", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("section", "error_code", models.CharField(blank=True, max_length=100)),
        migrations.AddField("section", "error", models.TextField(blank=True)),
        migrations.AddField("section", "traceback", models.TextField(blank=True)),
        migrations.AddField("section", "unpublished_problems", models.JSONField(default=list)),
        migrations.CreateModel(
            "DailyCount",
            [
                _id(),
                _section(),
                ("day", models.DateField()),
                ("urls", models.PositiveBigIntegerField()),
                ("most_urls", models.BigIntegerField()),
                ("most_images", models.BigIntegerField()),
                ("most_videos", models.BigIntegerField()),
            ],
            _STATE,
        ),
        migrations.CreateModel(
            "SharpFall",
            [
                _id(),
                _section(),
                ("counted", models.CharField(max_length=10)),
                ("highest", models.PositiveBigIntegerField()),
                ("left", models.PositiveBigIntegerField()),
                ("time", models.FloatField()),
                ("is_over", models.BooleanField(default=False)),
            ],
            _STATE,
        ),
        migrations.RunPython(unpack_reports, pack_reports),
        *(
            migrations.RemoveField("section", name)
            for name in ("peaks", "first_held", "last_failed", "last_report")
        ),
        migrations.RemoveField("exportedfile", "expires"),
        migrations.RemoveField("siteindex", "peaks"),
        migrations.RemoveField("siteindex", "site_peaks"),
        # The previous release names these two columns in each save under WATCH, and runs until
        # the restart. So the table keeps them, with defaults for us.
        migrations.AlterField(
            "mark", "failures", models.PositiveIntegerField(default=0, db_default=0)
        ),
        migrations.AlterField("mark", "retry_at", models.FloatField(default=0, db_default=0)),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("mark", "failures"),
                migrations.RemoveField("mark", "retry_at"),
            ]
        ),
    ]
