"""Adds exclusions, the log of changes, daily counts and alarms. Holds and IndexNow's queue go."""

from collections import Counter
from typing import Any

import django.db.models.deletion
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.db.models.functions import Now
from django.utils import timezone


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


def count_problems(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    ranges = _rows(apps, schema_editor, "KeyRange")
    for key in list(ranges.filter(problem_count__gt=0).values_list("pk", flat=True)):
        row = ranges.get(pk=key)
        codes = [each["code"] for each in row.problems]
        codes += codes[-1:] * (row.problem_count - len(codes))  # past those that were kept
        ranges.filter(pk=key).update(problem_counts=Counter(codes))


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


def move_the_queue_to_the_log(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """The queue does not say how each page has changed, so all count as modified."""
    queue, log, indexes = (
        _rows(apps, schema_editor, name) for name in ("PendingUrl", "PageChange", "SiteIndex")
    )
    sites = {each.settings.get("BASE_URL"): each.name for each in indexes.exclude(host="")}
    shared = {"kind": "modified", "time": timezone.now(), "awaits_indexnow": True}
    for base_url in set(queue.values_list("base_url", flat=True)):
        site, waiting = sites.get(base_url, "default"), queue.filter(base_url=base_url)
        urls = waiting.order_by("pk").values_list("url", flat=True)
        log.bulk_create((log.model(site=site, url=url, **shared) for url in urls), 200)
        pause = waiting.aggregate(end=models.Max("not_before"))["end"]
        indexes.filter(name=site).update(indexnow_paused_until=pause)


def move_the_log_to_the_queue(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    queue, log = (_rows(apps, schema_editor, name) for name in ("PendingUrl", "PageChange"))
    for index in _rows(apps, schema_editor, "SiteIndex").exclude(host=""):
        urls = set(log.filter(site=index.name, awaits_indexnow=True).values_list("url", flat=True))
        base_url = index.settings["BASE_URL"]
        queue.bulk_create((queue.model(base_url=base_url, url=url) for url in urls), 200)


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


_KINDS = [("added", "added"), ("modified", "changed"), ("removed", "removed")]
_STATE = {"abstract": False, "default_permissions": ()}


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("suave_sitemap_django", "0002_sites_marks_and_files"),
    ]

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
        migrations.AddField(
            "section", "patterns_digest", models.CharField(blank=True, max_length=64)
        ),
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
                ("images", models.PositiveBigIntegerField(default=0)),
                ("videos", models.PositiveBigIntegerField(default=0)),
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
        migrations.AddField("build", "pages_changed", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("build", "unrecorded", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("keyrange", "problem_counts", models.JSONField(default=dict)),
        migrations.AddField("keyrange", "excluded", models.JSONField(default=list)),
        migrations.AddField("siteindex", "indexnow_paused_until", models.FloatField(default=0)),
        migrations.CreateModel(
            "PageChange",
            [
                _id(),
                ("site", models.CharField(max_length=100)),
                ("section", models.TextField(blank=True)),
                ("url", models.TextField()),
                ("kind", models.CharField(choices=_KINDS, max_length=10)),
                ("time", models.DateTimeField(db_index=True)),
                ("awaits_indexnow", models.BooleanField(default=False)),
                ("sent_to_indexnow", models.FloatField(null=True)),
            ],
            {
                **_STATE,
                "indexes": [
                    models.Index(fields=["site", "awaits_indexnow"], name="suave_sitemap_changes")
                ],
            },
        ),
        migrations.CreateModel(
            "Exclusion",
            [
                _id(),
                (
                    "pattern",
                    models.CharField(
                        "address",
                        blank=True,
                        help_text="A path such as /products/7/oak-stool/, or a full address. "
                        "* stands for any characters, as in /search/*.",
                        max_length=2048,
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="contenttypes.contenttype",
                    ),
                ),
                ("object_id", models.CharField(blank=True, max_length=255)),
                ("reason", models.TextField("reason", blank=True)),
                (
                    "author",
                    models.CharField("added by", blank=True, editable=False, max_length=255),
                ),
                ("created", models.DateTimeField("added", db_default=Now(), editable=False)),
            ],
            {"verbose_name": "exclusion", "verbose_name_plural": "exclusions"},
        ),
        migrations.RunPython(unpack_reports, pack_reports),
        migrations.RunPython(count_problems, migrations.RunPython.noop),
        migrations.RunPython(move_the_queue_to_the_log, move_the_log_to_the_queue),
        migrations.DeleteModel("PendingUrl"),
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
