"""One page's sitemap view, and what those who may publish the page can do there."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, router, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from wagtail.admin import messages
from wagtail.admin.views.pages.utils import get_breadcrumbs_items_for_page
from wagtail.log_actions import log

from ...forms import ExclusionForm, ImageForm, VideoForm
from ...models import AttachedImage, AttachedVideo, Exclusion
from ...status.left_out import exclusions_of_object, when_it_takes_effect
from . import exclusions
from .pages import Page
from .screens import may_open, screen, url_of, viewer_of

KINDS: dict[str, Any] = {
    "image": (AttachedImage, ImageForm, _("Attach an image")),
    "video": (AttachedVideo, VideoForm, _("Attach a video")),
}


def page_view(request: HttpRequest, pk: int) -> HttpResponse:
    from ...status.listing import listing_of  # it loads the code that reads sections

    page = get_object_or_404(Page, pk=pk).specific
    if not may_open(request.user, page):
        raise PermissionDenied
    context = {
        "page": page,
        "is_private": page.get_view_restrictions().exists(),
        "listing": listing_of(page, viewer_of(request)),
        "is_left_out": exclusions_of_object(page).exists(),
        "may_change": _may_change(request, page),
        "attached": [
            (kind, label, model.objects.for_object(page))
            for kind, (model, _form, label) in KINDS.items()
        ],
    }
    return screen(request, "page", gettext("Sitemap"), _breadcrumbs(request, page)[:-1], context)


def leave_out(request: HttpRequest, pk: int) -> HttpResponse:
    from ...status.listing import urls_left_out_with

    page, viewer = _page_to_change(request, pk), viewer_of(request)
    data = request.POST if request.method == "POST" else None
    form = ExclusionForm(data, instance=Exclusion(content_object=page))
    if form.is_valid():
        exclusions.save(request, form)
        return _done(request, page, "leave_out")
    context = {
        "form": form,
        "excluded_object": viewer.name(Page, str(pk)),
        "object_urls": urls_left_out_with(page, viewer),
    }
    title = gettext("Leave this page out")
    return screen(request, "form", title, _breadcrumbs(request, page), context)


@require_POST
def put_back(request: HttpRequest, pk: int) -> HttpResponse:
    page = _page_to_change(request, pk)
    exclusions_of_object(page).delete()
    messages.success(request, when_it_takes_effect())
    return _done(request, page, "put_back")


def attach(request: HttpRequest, pk: int, kind: str, key: int | None = None) -> HttpResponse:
    """Attach an image or a video, or change one that is attached."""
    page = _page_to_change(request, pk)
    model, form_class, title = KINDS[kind]
    if key is None:
        attachment = model(content_object=page)
    else:
        attachment = get_object_or_404(model.objects.for_object(page), pk=key)
    form = form_class(request.POST if request.method == "POST" else None, instance=attachment)
    if form.is_valid():
        try:
            with transaction.atomic(router.db_for_write(model)):
                form.save()
        except IntegrityError:  # a second click has just stored it
            form.validate_unique()
        else:
            messages.success(request, when_it_takes_effect())
            return _done(request, page, "attach")
    return screen(request, "form", title, _breadcrumbs(request, page), {"form": form})


@require_POST
def detach(request: HttpRequest, pk: int, kind: str, key: int) -> HttpResponse:
    page = _page_to_change(request, pk)
    get_object_or_404(KINDS[kind][0].objects.for_object(page), pk=key).delete()
    messages.success(request, when_it_takes_effect())
    return _done(request, page, "detach")


def _may_change(request: HttpRequest, page: Any) -> bool:
    may_publish = page.permissions_for_user(request.user).can_publish()
    return bool(may_publish) and not viewer_of(request).is_a_tenant


def _page_to_change(request: HttpRequest, pk: int) -> Any:
    page = get_object_or_404(Page, pk=pk).specific
    if not _may_change(request, page):
        raise PermissionDenied
    return page


def _done(request: HttpRequest, page: Any, action: str) -> HttpResponse:
    """Put an action in the page's history, and return to its sitemap view."""
    log(page, f"suave_sitemap.{action}", user=request.user)
    return redirect(url_of("page", page.pk))


def _breadcrumbs(request: HttpRequest, page: Any) -> list[dict[str, Any]]:
    own = {"url": url_of("page", page.pk), "label": gettext("Sitemap")}
    return [*get_breadcrumbs_items_for_page(page, request.user), own]
