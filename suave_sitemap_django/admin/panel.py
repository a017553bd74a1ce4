"""The panel on an object's own admin page, which tells how the sitemap lists the object.

Every web process imports this module, so what reads sections is imported when first needed.
"""

import logging
from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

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

if TYPE_CHECKING:
    from ..conf import Site
    from ..core import SitemapUrl
    from .listing import Listing

    _ModelAdmin = ModelAdmin[Any]
else:
    _ModelAdmin = object

T = TypeVar("T")

logger = logging.getLogger(__name__)

_IS_SHOWN = "_suave_sitemap_panel_is_shown"


class SitemapListingMixin(_ModelAdmin):
    """Adds the panel to a ModelAdmin. The attachment inlines bring it by themselves."""

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().render_change_form(request, *args, **kwargs)
        if isinstance(response, TemplateResponse) and (context := response.context_data):
            context["sitemap_panel"] = Panel(request, self.admin_site, context.get("original"))
            context["sitemap_parent"] = response.resolve_template(response.template_name)
            response.template_name = "suave_sitemap_django/change_form.html"
        return response


class Panel:
    """How one object is listed. Whoever may open the object's page may see this."""

    def __init__(self, request: HttpRequest, admin_site: AdminSite, instance: Model | None) -> None:
        self._request = request
        self._admin_site = admin_site
        self._instance = instance

    def render(self) -> str:
        """Return the panel's HTML, or "" if the page already has a panel."""
        if self._instance is None or hasattr(self._request, _IS_SHOWN):
            return ""
        setattr(self._request, _IS_SHOWN, True)
        listings, errors = self._listings()
        context = {"listings": listings, "errors": errors, "has_links": self._may_see_the_status()}
        try:
            return render_to_string("suave_sitemap_django/panel.html", context, self._request)
        except ValueError:  # a manifest of static files that lacks our stylesheet
            logger.exception("Could not show the sitemap's panel. Has collectstatic been run?")
            return ""

    def addresses(self) -> list[str]:
        """Return the URLs that the sections give the object, as it is stored."""
        listings, _ = self._listings()
        return [entry.link.url for listing in listings for entry in listing.entries]

    def next_entries(self) -> list["SitemapUrl"]:
        """Return what the next build would write for the object, in sections read by key."""
        listings, _ = self._listings(with_published=False)
        return [entry.url for listing in listings for entry in listing.entries]

    def _may_see_the_status(self) -> bool:
        if not self._admin_site.is_registered(Section):
            return False
        return self._admin_site.get_model_admin(Section).has_view_permission(self._request)

    def _listings(self, with_published: bool = True) -> tuple[list["Listing"], list[str]]:
        """Return the object's listing in each section, and a message for each that failed."""
        from .listing import listing_of

        if self._instance is None or self._instance._state.adding:
            return [], []
        listings, errors = [], list[str]()
        for site, section in _try_reading(errors, self._sections, self._instance) or ():
            if not with_published:
                section = copy(section)
                section.pk = 0  # no published file belongs to this key
            if listing := _try_reading(errors, listing_of, self._instance, site, section):
                listings.append(listing)
        return listings, errors

    def _sections(self, instance: Model) -> list[tuple["Site", Section]]:
        """Return the built sections that list objects of the instance's model."""
        from .sections import live_sections, sites_sharing_the_admins_data

        sites = {site.name: site for site in sites_sharing_the_admins_data(self._request)}
        label = root_of(instance._meta.model)._meta.label
        rows = live_sections().filter(site__in=sites).order_by("pk")
        return [(sites[row.site_id], row) for row in rows if label in row.model_labels]


def _try_reading(errors: list[str], read: Callable[..., T], *arguments: object) -> T | None:
    """Call `read`. If it raises, add a message to `errors` and return None."""
    try:
        with savepoints():
            return read(*arguments)
    except Exception as failure:  # the object must stay editable while the sitemap is broken
        logger.exception("Could not tell how an object is listed")
        message = gettext("The sitemap could not be read: %(error)s")
        errors.append(message % {"error": describe(failure)})
        return None
