"""The pages that show what is published, and their two actions.

Every web process loads the admin, and few show these pages. So each view imports its own facts.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import django
from django.conf import settings
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.translation import gettext

from ..models import PageChange, Section, Shard
from ..status.health import MAX_AGE
from ..status.served import live_sections
from ..status.viewer import Viewer
from .access import BaseAdmin, admin_url, routes_for, viewer_of
from .lists import ChangesAdmin


class StatusAdmin(BaseAdmin):
    stale_after = timedelta(seconds=MAX_AGE)

    def get_urls(self) -> list[URLPattern]:
        def route(pattern: str, view: Callable[..., Any], name: str) -> URLPattern:
            view = self.admin_site.admin_view(view)
            # ATOMIC_REQUESTS would hide a build from other processes until it ends.
            if pattern == "build/":
                for alias in settings.DATABASES:
                    view = transaction.non_atomic_requests(alias)(view)
            return path(pattern, view, name=f"suave_sitemap_django_{name}")

        changes = ChangesAdmin(PageChange, self.admin_site)
        return [
            route("", self.changelist_view, "section_changelist"),
            route("lookup/", self.lookup_view, "section_lookup"),
            route("changes/", changes.changelist_view, "pagechange_changelist"),
            route("changes/csv/", changes.csv_view, "pagechange_csv"),
            route("build/", self.build_view, "section_build"),
            route("dismiss/", self.dismiss_view, "section_dismiss"),
            route("<int:pk>/", self.section_view, "section_detail"),
            route("<int:pk>/shard/<int:number>/", self.shard_view, "section_shard"),
        ]

    def has_view_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        is_allowed = super().has_view_permission(request, obj)
        return is_allowed and not Viewer(request.get_host()).is_a_tenant

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        return False

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> TemplateResponse:
        from ..status.overview import status_page

        self._require(request, "status")
        facts = status_page(request.GET, self.stale_after.total_seconds())
        facts |= {"title": gettext("Sitemap status"), "is_overview": True, **(extra_context or {})}
        return self._page(request, "status", facts)

    def lookup_view(self, request: HttpRequest) -> TemplateResponse:
        """Look up a page. A POST also requests the page itself."""
        from ..status.lookup import look_up

        self._require(request, "lookup")
        viewer = viewer_of(request, self.admin_site)
        facts = look_up(request.GET.get("url", ""), viewer, check=request.method == "POST")
        return self._page(request, "lookup", facts | {"title": gettext("Look up a page")})

    def section_view(self, request: HttpRequest, pk: int) -> TemplateResponse:
        from ..status.section_details import section_page

        self._require(request, "section")
        section = get_object_or_404(live_sections(), pk=pk)
        facts = section_page(section, request.GET, viewer_of(request, self.admin_site))
        return self._page(request, "section", facts)

    def shard_view(self, request: HttpRequest, pk: int, number: int) -> TemplateResponse:
        from ..status.section_details import shard_page

        self._require(request, "shard")
        shard = get_object_or_404(Shard.objects.all(), section=pk, number=number)
        return self._page(request, "shard", shard_page(shard, request.GET))

    def build_view(self, request: HttpRequest) -> HttpResponse:
        from ..status.overview import build_now

        self._require(request, "build")
        if request.method == "POST":  # a GET comes from the login page, if the session had expired
            self._report(request, gettext("Build now"), *build_now())
        return HttpResponseRedirect(admin_url(self.admin_site, Section, "changelist"))

    def dismiss_view(self, request: HttpRequest) -> HttpResponse:
        from ..status.overview import dismiss

        self._require(request, "dismiss")
        if request.method == "POST":
            try:
                ids = list(map(int, request.POST["alarms"].split()))
            except (KeyError, ValueError):
                raise BadRequest("Give the ids of the alarms.") from None
            self._report(request, gettext("Dismiss an alarm"), *dismiss(ids))
        return HttpResponseRedirect(admin_url(self.admin_site, Section, "changelist"))

    def _report(self, request: HttpRequest, action: str, level: int, message: str) -> None:
        """Put an action in the admin's history, and show its result on the next page."""
        LogEntry.objects.create(
            user_id=str(request.user.pk),
            content_type_id=ContentType.objects.get_for_model(Section).pk,
            object_repr=action,
            action_flag=CHANGE,
            change_message=message,
        )
        self.message_user(request, message, level)

    def _require(self, request: HttpRequest, route: str) -> None:
        if route not in routes_for(request, self.admin_site):
            raise PermissionDenied

    def _page(self, request: HttpRequest, part: str, facts: dict[str, object]) -> TemplateResponse:
        request.current_app = self.admin_site.name
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "part": f"suave_sitemap_django/parts/{part}.html",
            "routes": routes_for(request, self.admin_site),
            "crumbs_are_a_list": django.VERSION >= (6, 1),
        }
        return TemplateResponse(request, "suave_sitemap_django/page.html", context | facts)
