"""What our screens in Wagtail's admin share: who may use them, and their frame."""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import reverse

from ...status.viewer import NamedObject, Viewer
from .pages import Page

NAMESPACE = "suave_sitemap_wagtail"
_PERMISSIONS = {
    **{route: ["view_section"] for route in ("status", "lookup", "changes", "section", "shard")},
    "build": ["view_section", "build_sitemaps"],
    "dismiss": ["view_section", "dismiss_sharp_fall"],
    "exclusions": ["view_exclusion"],
    "add_exclusion": ["add_exclusion"],
    "exclusion": ["change_exclusion"],
    "delete_exclusion": ["delete_exclusion"],
}


def url_of(route: str, *arguments: object) -> str:
    return reverse(f"{NAMESPACE}:{route}", args=arguments)


def routes_for(request: HttpRequest) -> dict[str, str]:
    """Name the URL patterns of the reports that the user may use. Templates link only to those."""
    if Viewer(request.get_host()).is_a_tenant:
        return {}
    routes = {
        route: f"{NAMESPACE}:{route}"
        for route, names in _PERMISSIONS.items()
        if request.user.has_perms([f"suave_sitemap_django.{name}" for name in names])
    }
    if "exclusion" in routes:  # as in Django's admin, whoever may change them may see them
        routes["exclusions"] = f"{NAMESPACE}:exclusions"
    return routes


def require(request: HttpRequest, route: str) -> None:
    if route not in routes_for(request):
        raise PermissionDenied


def may_open(user: object, page: Any) -> bool:
    """Tell whether a user may see how a page is listed."""
    permissions = page.permissions_for_user(user)
    return bool(permissions.can_edit() or permissions.can_publish())


def viewer_of(request: HttpRequest) -> Viewer:
    def find_page(model: type[Model], key: str) -> NamedObject | None:
        page = Page.objects.filter(pk=key).first() if issubclass(model, Page) else None
        if page is None or not may_open(request.user, page):
            return None
        return NamedObject(page.get_admin_display_title(), url_of("page", page.pk))

    return Viewer(request.get_host(), find_page)


def screen(
    request: HttpRequest,
    template: str,
    title: str,
    above: Sequence[dict[str, Any]],
    context: dict[str, Any],
) -> TemplateResponse:
    """Show a template in Wagtail's frame. `above` has the breadcrumbs before this screen's own."""
    frame = {
        "header_title": title,
        "header_icon": "site",
        "breadcrumbs_items": [*above, {"url": "", "label": title}],
        "routes": routes_for(request),
    }
    return TemplateResponse(request, f"suave_sitemap_wagtail/{template}.html", frame | context)
