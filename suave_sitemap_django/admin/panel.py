"""The panel on an object's own admin page, which tells how the sitemap lists the object."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import unquote
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse

from ..models import Exclusion
from ..models.family import key_as_text
from .access import admin_url, routes_for, viewer_of

if TYPE_CHECKING:
    _ModelAdmin = ModelAdmin[Any]
else:
    _ModelAdmin = object

logger = logging.getLogger(__name__)

_IS_SHOWN = "_suave_sitemap_panel_is_shown"


class SitemapListingMixin(_ModelAdmin):
    """Adds the panel to a ModelAdmin. The attachment inlines bring it by themselves."""

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().render_change_form(request, *args, **kwargs)
        if isinstance(response, TemplateResponse) and (context := response.context_data):
            stored = context.get("original")
            if stored is not None and request.method == "POST":  # it has the refused values
                key = unquote(context["object_id"])
                stored = self.get_object(request, key, context.get("to_field"))
            context["sitemap_panel"] = Panel(request, self.admin_site, stored)
            context["sitemap_parent"] = response.resolve_template(response.template_name)
            response.template_name = "suave_sitemap_django/change_form.html"
        return response


@dataclass
class Panel:
    """How one object is listed. Whoever may open the object's page may see this."""

    request: HttpRequest
    admin_site: AdminSite
    instance: Model | None

    def render(self) -> str:
        """Return the panel's HTML, or "" if the page already has a panel."""
        request, instance = self.request, self.instance
        if instance is None or instance._state.adding or hasattr(request, _IS_SHOWN):
            return ""
        setattr(request, _IS_SHOWN, True)
        from ..status.listing import listing_of  # it loads the code that reads sections

        listing = listing_of(instance, viewer_of(request, self.admin_site))
        routes = routes_for(request, self.admin_site)
        context: dict[str, object] = {"listing": listing, "routes": routes}
        if listing.can_be_left_out and "add_exclusion" in routes:
            kind = ContentType.objects.get_for_model(instance, for_concrete_model=False)
            query = urlencode({"model": kind.pk, "key": key_as_text(type(instance), instance.pk)})
            context["leave_out_url"] = f"{admin_url(self.admin_site, Exclusion, 'add')}?{query}"
        try:
            return render_to_string("suave_sitemap_django/panel.html", context, request)
        except ValueError:  # a manifest of static files that lacks our stylesheet
            logger.exception("Could not show the sitemap's panel. Has collectstatic been run?")
            return ""
