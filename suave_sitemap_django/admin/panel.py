"""The panel on an object's own admin page, which tells how the sitemap lists the object.

Every web process imports this module, so what reads sections is imported when first needed.
"""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from django.contrib.admin import AdminSite, ModelAdmin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse

from ..common.database import savepoints
from ..conf.settings import Site
from ..core.errors import describe
from ..models import Exclusion, Section
from ..models.family import root_of
from ..status.served import live_sections
from .access import may, sites_sharing_objects
from .exclusions import url_to_leave_out

if TYPE_CHECKING:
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
        from .listing import listing_of

        listings, errors = self._in_each_section(listing_of)
        request, admin_site = self._request, self._admin_site
        exclusions = {each.pk or each.pattern: each for one in listings for each in one.exclusions}
        context = {
            "listings": listings,
            "errors": errors,
            "exclusions": exclusions.values(),
            "may_see_status": may(request, admin_site, "view", Section),
            "may_see_exclusions": may(request, admin_site, "view", Exclusion),
        }
        if listings and not any(each.content_type_id for each in exclusions.values()):
            context["leave_out_url"] = url_to_leave_out(request, admin_site, self._instance)
        try:
            return render_to_string("suave_sitemap_django/panel.html", context, self._request)
        except ValueError:  # a manifest of static files that lacks our stylesheet
            logger.exception("Could not show the sitemap's panel. Has collectstatic been run?")
            return ""

    def _in_each_section(
        self, read: Callable[[Model, Site, Section], T | None]
    ) -> tuple[list[T], list[str]]:
        """Call `read` for each section of the object's model. Return the results and the errors."""
        if self._instance is None or self._instance._state.adding:
            return [], []
        errors: list[str] = []
        sections = _try_reading(errors, self._sections, self._instance) or ()
        results = [_try_reading(errors, read, self._instance, *each) for each in sections]
        return [each for each in results if each is not None], errors

    def _sections(self, instance: Model) -> list[tuple[Site, Section]]:
        """Return the built sections that list objects of the instance's model."""
        sites = {site.name: site for site in sites_sharing_objects(self._request)}
        label = root_of(instance._meta.model)._meta.label
        rows = live_sections().filter(site__in=sites).order_by("pk")
        return [(sites[row.site_id], row) for row in rows if label in row.model_labels]


def _try_reading(errors: list[str], read: Callable[..., T], *arguments: object) -> T | None:
    """Call `read`. If it raises, add the error to `errors` and return None."""
    try:
        with savepoints():
            return read(*arguments)
    except Exception as failure:  # the object must stay editable while the sitemap is broken
        logger.exception("Could not tell how an object is listed")
        errors.append(describe(failure))
        return None
