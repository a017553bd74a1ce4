"""Puts our screens into Wagtail's admin: their URLs, menu items, permissions and log entries."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Permission
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLResolver, include, path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from wagtail import hooks
from wagtail.admin.menu import MenuItem
from wagtail.admin.widgets import Button

from . import editor, exclusions, reports
from .screens import NAMESPACE, may_open, routes_for, url_of


def urls() -> list[URLResolver]:
    build = reports.build
    for alias in settings.DATABASES:  # ATOMIC_REQUESTS would hide a build until it ends
        build = transaction.non_atomic_requests(alias)(build)
    changes, listed = reports.Changes.as_view, exclusions.Exclusions.as_view
    own = [
        path("", reports.status, name="status"),
        path("lookup/", reports.lookup, name="lookup"),
        path("build/", build, name="build"),
        path("dismiss/", reports.dismiss, name="dismiss"),
        path("sections/<int:pk>/", reports.section, name="section"),
        path("sections/<int:pk>/<int:number>/", reports.shard, name="shard"),
        path("changes/", changes(), name="changes"),
        path("changes/results/", changes(results_only=True), name="changes_results"),
        path("exclusions/", listed(), name="exclusions"),
        path("exclusions/results/", listed(results_only=True), name="exclusions_results"),
        path("exclusions/add/", exclusions.edit, name="add_exclusion"),
        path("exclusions/<int:pk>/", exclusions.edit, name="exclusion"),
        path("exclusions/<int:pk>/delete/", exclusions.delete, name="delete_exclusion"),
        path("pages/<int:pk>/", editor.page_view, name="page"),
        path("pages/<int:pk>/leave-out/", editor.leave_out, name="leave_out"),
        path("pages/<int:pk>/put-back/", editor.put_back, name="put_back"),
    ]
    for kind in editor.KINDS:
        start, given = f"pages/<int:pk>/{kind}s", {"kind": kind}
        own += [
            path(f"{start}/add/", editor.attach, given, name="attach"),
            path(f"{start}/<int:key>/", editor.attach, given, name="attachment"),
            path(f"{start}/<int:key>/delete/", editor.detach, given, name="detach"),
        ]
    return [path("sitemap/", include((own, NAMESPACE)))]


class _ReportItem(MenuItem):  # type: ignore[misc]
    def __init__(self, label: object, route: str, order: int) -> None:
        super().__init__(label, url_of(route), f"sitemap-{route}", icon_name="site", order=order)
        self._route = route

    def is_shown(self, request: HttpRequest) -> bool:
        return self._route in routes_for(request)


def page_buttons(page: Any, user: object, **_: object) -> Iterator[Any]:
    if may_open(user, page):
        yield Button(gettext("Sitemap"), url_of("page", page.pk), icon_name="site", priority=68)


def permissions() -> QuerySet[Permission]:
    ours = Permission.objects.filter(content_type__app_label="suave_sitemap_django")
    return ours.filter(content_type__model__in=["section", "exclusion"])


def log_actions(actions: Any) -> None:
    for action, label, message in [
        ("leave_out", _("Leave out of the sitemap"), _("Left out of the sitemap")),
        ("put_back", _("Put back into the sitemap"), _("Put back into the sitemap")),
        ("attach", _("Attach for the sitemap"), _("Saved an image or video for the sitemap")),
        ("detach", _("Remove from the sitemap"), _("Removed an image or video from the sitemap")),
    ]:
        actions.register_action(f"suave_sitemap.{action}", label, message)


hooks.register("register_admin_urls", urls)
hooks.register("register_reports_menu_item", lambda: _ReportItem(_("Sitemap"), "status", 1500))
hooks.register(
    "register_reports_menu_item", lambda: _ReportItem(_("Sitemap exclusions"), "exclusions", 1501)
)
hooks.register("register_page_header_buttons", page_buttons)
hooks.register("register_permissions", permissions)
hooks.register("register_log_actions", log_actions)
