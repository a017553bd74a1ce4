"""Errors and alarms move into one table of troubles, and ranges keep their shards as read."""

from typing import Any

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.db.models.functions import Now
from django.utils import timezone

_FALL = "SITEMAP.SHRANK"
_TOO_MANY = "SITEMAP.TOO_MANY_BAD_ROWS"
_SECTION_FAILED = "SITEMAP.SECTION_FAILED"
_WITHHELD = "SITEMAP.WITHHELD"
_SITE_FAILED = "SITEMAP.SITE_FAILED"


def _tables(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor, *names: str) -> list[Any]:
    alias = schema_editor.connection.alias
    return [apps.get_model("suave_sitemap_django", name).objects.using(alias) for name in names]


def _with_is_left_out(problems: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Until now, just the rows that were left out had no URL."""
    return [
        {**each, "is_left_out": bool(each.get("pk") and not each.get("url"))} for each in problems
    ]


def move_errors(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Each standing error becomes an open trouble, so no build will mail it again."""
    troubles, indexes, sections, falls, builds = _tables(
        apps, schema_editor, "Trouble", "SiteIndex", "Section", "SharpFall", "Build"
    )

    def add(code: str, **values: object) -> None:
        troubles.bulk_create([troubles.model(code=code, **values)])

    for name, error, since in indexes.exclude(error="").values_list("name", "error", "last_built"):
        add(_SITE_FAILED, site=name, reason=error, since=since)
    unpublished = sections.filter(outcome__in=["failed", "withheld"], site__error="")
    for key in list(unpublished.values_list("pk", flat=True)):
        row = sections.get(pk=key)
        about = {"site": row.site_id, "section": row.label, "since": row.last_built}
        about["problems"] = _with_is_left_out(row.unpublished_problems)
        if row.outcome == "withheld":
            reason = next((each["reason"] for each in row.unpublished_problems), "")
            add(_WITHHELD, reason=reason, details={"is_whole": True}, **about)
        else:
            code = _TOO_MANY if row.error_code == _TOO_MANY else _SECTION_FAILED
            add(code, reason=row.error, traceback=row.traceback, **about)

    standing = set()
    for fall in falls.select_related("section").order_by("-pk"):
        row = fall.section
        is_over = fall.is_over or fall.section_id in standing or (row and row.outcome == "retired")
        if not is_over:
            standing.add(fall.section_id)
        add(
            _FALL,
            site=row.site_id if row else "",
            section=row.label if row else "",
            reason=f"It is down to {fall.left:,} {fall.counted}, from {fall.highest:,}.",
            details={"counted": fall.counted, "highest": fall.highest, "left": fall.left},
            since=fall.time,
            ended=fall.time if is_over else None,
        )

    # A build's error mostly repeats one of the above, after the name of its site or section.
    names = indexes.values_list("name", "sections__label")
    told = {_FALL, "SITEMAP.EXPORT_FAILED"}
    told.update(each for site, label in names for each in (site, label, f"{site}/{label}"))
    newest = builds.exclude(kind="watch").exclude(status="running").order_by("pk").last()
    for build in builds.exclude(error="").order_by("pk"):
        stands = build == newest and build.error.partition(": ")[0] not in told
        add(
            "SITEMAP.BUILD_FAILED",
            reason=build.error,
            details={"extent": 1 if build.kind == "full" else 0},  # any of its kind ends it
            build_id=build.pk,
            since=build.started,
            ended=None if stands else build.started + build.seconds,
        )


def move_errors_back(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    troubles, indexes, sections, falls = _tables(
        apps, schema_editor, "Trouble", "SiteIndex", "Section", "SharpFall"
    )
    for trouble in troubles.filter(ended=None).order_by("pk"):
        section = sections.filter(site=trouble.site, label=trouble.section)
        if trouble.code == _SITE_FAILED:
            indexes.filter(name=trouble.site).update(error=trouble.reason)
        elif trouble.code in (_SECTION_FAILED, _TOO_MANY):
            section.update(error_code=trouble.code, error=trouble.reason)
        elif trouble.code == _FALL:
            fall = falls.model(section=section.first(), time=trouble.since, **trouble.details)
            falls.bulk_create([fall])


def read_again(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """The files so far lack the excluded pages. Only a new reading lets those come back."""
    sections, ranges, indexes, requests, marks = _tables(
        apps, schema_editor, "Section", "KeyRange", "SiteIndex", "RequestedBuild", "Mark"
    )
    # What --strict holds back must stay so, and the build that ends that reads it all.
    sections.exclude(outcome__in=["retired", "withheld"]).update(needs_reading=True)
    ranges.update(fingerprint="")
    for key in list(ranges.filter(problem_count__gt=0).values_list("pk", flat=True)):
        ranges.filter(pk=key).update(problems=_with_is_left_out(ranges.get(pk=key).problems))
    for site, tried in requests.values_list("site", "tried"):
        indexes.filter(name=site).update(last_requested=tried)
    marks.filter(model="suave_sitemap_django.Exclusion").update(model="*")


def read_again_without_the_filter(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    sections, ranges, marks = _tables(apps, schema_editor, "Section", "KeyRange", "Mark")
    sections.exclude(outcome__in=["retired", "withheld"]).update(needs_reading=True)
    ranges.update(fingerprint="")
    marks.filter(model="*").update(model="suave_sitemap_django.Exclusion")


class Migration(migrations.Migration):
    dependencies = [("suave_sitemap_django", "0003_pages")]

    operations = [
        migrations.CreateModel(
            "Trouble",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.CharField(max_length=100)),
                ("site", models.CharField(blank=True, max_length=100)),
                ("section", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                ("details", models.JSONField(default=dict)),
                ("problems", models.JSONField(default=list)),
                ("build_id", models.BigIntegerField(default=0)),
                ("since", models.FloatField()),
                ("ended", models.FloatField(db_index=True, null=True)),
            ],
            {"abstract": False, "default_permissions": ()},
        ),
        migrations.AlterField(
            "exclusion",
            "created",
            models.DateTimeField("added", default=timezone.now, db_default=Now(), editable=False),
        ),
        migrations.AddField("siteindex", "linked_hosts", models.JSONField(default=list)),
        migrations.AddField(
            "siteindex", "filtered_by", models.CharField(blank=True, max_length=64)
        ),
        migrations.AddField("siteindex", "last_requested", models.FloatField(default=0)),
        migrations.AddField("siteindex", "log_is_whole_since", models.FloatField(default=0)),
        migrations.AddField("keyrange", "filtered_by", models.CharField(blank=True, max_length=64)),
        # It held counts, which the next reading makes needless.
        migrations.RemoveField("keyrange", "excluded"),
        migrations.AddField("keyrange", "excluded", models.JSONField(null=True)),
        migrations.AddField(
            "dailycount", "fewest_bad_rows", models.PositiveBigIntegerField(null=True)
        ),
        # Release 0.3 kept these two columns without fields.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AddField(
                    "mark", "failures", models.PositiveIntegerField(default=0, db_default=0)
                ),
                migrations.AddField("mark", "retry_at", models.FloatField(default=0, db_default=0)),
            ]
        ),
        migrations.RemoveField("mark", "failures"),
        migrations.RemoveField("mark", "retry_at"),
        migrations.RunPython(move_errors, move_errors_back),
        migrations.RunPython(read_again, read_again_without_the_filter),
        migrations.DeleteModel("SharpFall"),
        migrations.DeleteModel("RequestedBuild"),
        migrations.RemoveField("build", "error"),
        migrations.RemoveField("siteindex", "error"),
        migrations.RemoveField("section", "error_code"),
        migrations.RemoveField("section", "error"),
        migrations.RemoveField("section", "traceback"),
        migrations.RemoveField("section", "unpublished_problems"),
        migrations.RemoveField("section", "patterns_digest"),
    ]
