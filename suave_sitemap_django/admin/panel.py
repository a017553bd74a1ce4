"""The panel on an object's own admin page."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from django.contrib.admin import AdminSite, ModelAdmin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.utils.translation import gettext

from ..conf import Site
from ..core.errors import describe
from ..database import savepoints
from ..models import Section
from ..models.family import root_of
from .listing import Listing, listing_of
from .sections import is_a_tenants, live_sections, sites_sharing_the_admins_data

if TYPE_CHECKING:
    _ModelAdmin = ModelAdmin[Any]
else:
    _ModelAdmin = object

T = TypeVar("T")

logger = logging.getLogger(__name__)

_IS_SHOWN = "_suave_sitemap_panel_is_shown"


class SitemapListingMixin(_ModelAdmin):
    """For a ModelAdmin that has neither of the attachment inlines, which bring the panel."""

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().render_change_form(request, *args, **kwargs)
        if isinstance(response, TemplateResponse) and (context := response.context_data):
            context["sitemap_panel"] = Panel(request, self.admin_site, context.get("original"))
            context["sitemap_parent"] = response.resolve_template(response.template_name)
            response.template_name = "suave_sitemap_django/change_form.html"
        return response


class Panel:
    def __init__(self, request: HttpRequest, admin_site: AdminSite, instance: Model | None) -> None:
        self._request = request
        self._admin_site = admin_site
        self._instance = instance

    def render(self) -> str:
        """Empty after the first on a page."""
        request, instance = self._request, self._instance
        if instance is None or hasattr(request, _IS_SHOWN) or not self._is_allowed():
            return ""
        setattr(request, _IS_SHOWN, True)
        found = self._listings(instance)
        context = {
            "listings": [each for each in found if isinstance(each, Listing)],
            "errors": [each for each in found if isinstance(each, str)],
            "has_links": self._may_see_the_status(),
        }
        return render_to_string("suave_sitemap_django/panel.html", context, request)

    def addresses(self) -> list[str]:
        """Those that the sections give the object as it is stored."""
        if self._instance is None or self._instance._state.adding:
            return []
        listings = [each for each in self._listings(self._instance) if isinstance(each, Listing)]
        return [entry.link.url for each in listings for entry in each.entries]

    def _may_see_the_status(self) -> bool:
        if not self._admin_site.is_registered(Section):
            return False
        return self._admin_site.get_model_admin(Section).has_view_permission(self._request)

    def _is_allowed(self) -> bool:
        if self._admin_site.is_registered(Section) and not is_a_tenants(self._request):
            return self._may_see_the_status()
        return self._request.user.has_perm("suave_sitemap_django.view_section")

    def _listings(self, instance: Model) -> list[Listing | str]:
        """A text says why one could not be had."""
        sections = _or_why_not(self._sections, instance)
        if isinstance(sections, str):
            return [sections]
        return [_or_why_not(listing_of, instance, site, row) for site, row in sections]

    def _sections(self, instance: Model) -> list[tuple[Site, Section]]:
        sites = {site.name: site for site in sites_sharing_the_admins_data(self._request)}
        label = root_of(instance._meta.model)._meta.label
        rows = live_sections().filter(site__in=sites).order_by("pk")
        return [(sites[row.site_id], row) for row in rows if label in row.model_labels]


def _or_why_not(read: Callable[..., T], *arguments: object) -> T | str:
    try:
        with savepoints():
            return read(*arguments)
    except Exception as failure:  # whatever ails the sitemap, the object must stay editable
        logger.exception("Could not tell how an object is listed")
        return gettext("The sitemap could not be read: %(error)s") % {"error": describe(failure)}
