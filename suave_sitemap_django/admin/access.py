"""What our admin classes share: their base, and what a request's user may reach."""

from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import Truncator

from ..models import Exclusion, Section
from ..models.family import parents_of
from ..status.viewer import NamedObject, Viewer

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
elif apps.is_installed("unfold"):  # its templates show no buttons for any other class
    from unfold.admin import ModelAdmin
else:
    ModelAdmin = admin.ModelAdmin


class BaseAdmin(ModelAdmin):
    class Media:
        css = {"all": ["suave_sitemap_django/admin.css"]}


def viewer_of(request: HttpRequest, admin_site: AdminSite) -> Viewer:
    def find_object(model: type[Model], key: str) -> NamedObject | None:
        for each in filter(None, [model, model._meta.concrete_model, *parents_of(model)]):
            if admin_site.is_registered(each):
                model_admin = admin_site.get_model_admin(each)
                found = model_admin.get_object(request, key)
                if found is not None and model_admin.has_view_or_change_permission(request, found):
                    url = admin_url(admin_site, each, "change", quote(key))
                    return NamedObject(Truncator(str(found)).chars(100), url)
        return None

    return Viewer(request.get_host(), find_object)


def routes_for(request: HttpRequest, admin_site: AdminSite) -> dict[str, str]:
    """Name the URL patterns that the templates link to, if the user may use them."""
    pages: dict[str, str] = {}
    if may(request, admin_site, "view", Section):
        pages |= {"status": "section_changelist", "section": "section_detail"}
        pages |= {"shard": "section_shard", "lookup": "section_lookup"}
        pages["changes"] = "pagechange_changelist"
        for name, permission in (("build", "build_sitemaps"), ("dismiss", "dismiss_sharp_fall")):
            if request.user.has_perm(f"suave_sitemap_django.{permission}"):
                pages[name] = f"section_{name}"
    if may(request, admin_site, "view", Exclusion):
        pages |= {"exclusions": "exclusion_changelist", "exclusion": "exclusion_change"}
    if may(request, admin_site, "add", Exclusion):
        pages["add_exclusion"] = "exclusion_add"
    return {name: f"admin:suave_sitemap_django_{page}" for name, page in pages.items()}


def admin_url(admin_site: AdminSite, model: type[Model], page: str, *arguments: object) -> str:
    route = f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}"
    return reverse(route, args=arguments, current_app=admin_site.name)


def may(request: HttpRequest, admin_site: AdminSite, action: str, model: type[Model]) -> bool:
    """Tell whether this admin site has the model, and lets the user "view" or "add" it."""
    if not admin_site.is_registered(model):
        return False
    return bool(getattr(admin_site.get_model_admin(model), f"has_{action}_permission")(request))
