"""The panel on an object's own admin page."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from django.contrib.admin import AdminSite, ModelAdmin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.utils.translation import gettext

from ..core.errors import describe
from ..database import savepoints
from ..models import Section
from ..models.family import root_of
from .listing import Listing, listing_of
from .sections import live_sections, sites_sharing_the_admins_data

if TYPE_CHECKING:
    _ModelAdmin = ModelAdmin[Any]
else:
    _ModelAdmin = object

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
        request, instance, site = self._request, self._instance, self._admin_site
        if instance is None or hasattr(request, _IS_SHOWN) or not self._is_allowed():
            return ""
        setattr(request, _IS_SHOWN, True)
        listings, error = [], ""
        try:
            with savepoints():
                for listing in self._listings(instance):
                    listings.append(listing)
        except Exception as failure:  # whatever ails the sitemap, the object must stay editable
            logger.exception("Could not tell how %s is listed", instance._meta.label)
            error = gettext("The sitemap could not be read: %(error)s") % {
                "error": describe(failure)
            }
        context = {"listings": listings, "error": error, "has_links": site.is_registered(Section)}
        return render_to_string("suave_sitemap_django/panel.html", context, request)

    def _is_allowed(self) -> bool:
        if self._admin_site.is_registered(Section):
            return self._admin_site.get_model_admin(Section).has_view_permission(self._request)
        return self._request.user.has_perm("suave_sitemap_django.view_section")

    def _listings(self, instance: Model) -> Iterator[Listing]:
        sites = {site.name: site for site in sites_sharing_the_admins_data(self._request)}
        label = root_of(instance._meta.model)._meta.label
        for row in live_sections().filter(site__in=sites).order_by("pk"):
            if label in row.model_labels:
                yield listing_of(instance, sites[row.site_id], row)
