"""A read-only page of what is published, behind the permission `view_section`."""

from datetime import UTC, datetime
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, URLPattern, path, reverse
from django.utils import timezone

from ..conf import slug_of
from ..models import Section
from ..pages import Problem
from ..published import PublishedSite
from ..publishing.history import recent_builds
from ..publishing.report import SectionReport
from ..publishing.site import sections_of


class StatusAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name="suave_sitemap_django_section_changelist")]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        context = {
            **self.admin_site.each_context(request),
            "title": "Sitemap status",
            "opts": self.opts,
            "sites": list(map(self._site, PublishedSite.all())),
            "builds": [(_local(build.started), build) for build in recent_builds()],
        }
        request.current_app = self.admin_site.name
        return TemplateResponse(request, "suave_sitemap_django/status.html", context)

    def _site(self, published: PublishedSite) -> dict[str, Any]:
        site = published.site
        sections: dict[str, dict[str, Any]] = {
            slug_of(name): {"name": name, "shards": []} for name in sections_of(site)
        }
        for shard in published.shards():
            row = shard.section
            section = sections.setdefault(row.name, {"name": row.label, "shards": []})
            section["shards"].append((shard.number, published.url_of(shard, gzipped=False)))
            section["urls"] = row.urls
        for row in Section.objects.filter(site=site.name):
            if row.name in sections:
                report = SectionReport.model_validate(row.last_report)
                problems = [(problem, self._admin_url(problem)) for problem in report.problems]
                sections[row.name].update(
                    built=_local(row.last_built), report=report, problems=problems
                )
        return {"name": site.name, "index": published.index_url, "sections": sections.values()}

    def _admin_url(self, problem: Problem) -> str | None:
        if problem.model is None or problem.pk is None:
            return None
        try:
            listed = apps.get_model(problem.model)._meta
        except LookupError:
            return None
        relatives = [listed.model, listed.concrete_model, *listed.get_parent_list()]
        for model in filter(None, relatives):
            name = f"{self.admin_site.name}:{model._meta.app_label}_{model._meta.model_name}_change"
            try:
                return reverse(name, args=[quote(problem.pk)])
            except NoReverseMatch:
                continue
        return None


def _local(seconds: int) -> datetime:
    return timezone.localtime(datetime.fromtimestamp(seconds, UTC))
