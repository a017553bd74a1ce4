"""The list and the form of the pages that are left out on purpose."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.contrib.admin import AdminSite
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..building.exclusions import Exclusions, excluded_object, object_name
from ..building.history import recent_builds
from ..common.pages import RowRef
from ..conf.patterns import Pattern, Patterns, parse_pattern
from ..conf.settings import Site
from ..core import SitemapError
from ..models import Exclusion, Shard
from ..models.family import content_types_of, key_as_text
from ..models.state import state_database
from ..status.health import running_watcher
from ..status.served import is_missing
from ..templatetags.suave_sitemap_admin import when
from .access import NamedObject, admin_url, is_from_a_tenant, may, name_object
from .display import Link
from .entries import read_each

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Exclusion]
    _ModelForm = forms.ModelForm[Exclusion]
else:
    _ModelAdmin = admin.ModelAdmin
    _ModelForm = forms.ModelForm

COUNTING_SECONDS = 10
_EXAMPLES = 5


@dataclass(frozen=True)
class Matches:
    """The listed pages that a pattern takes out."""

    pattern: str
    count: int
    examples: list[Link]
    is_complete: bool


def find_matches(text: str) -> Matches:
    """Search the published files for a pattern. Raise ValueError if it is not valid."""
    pattern = parse_pattern(text)
    patterns, deadline = Patterns([pattern]), time.monotonic() + COUNTING_SECONDS
    found: set[str] = set()
    remaining = _own_site_first(pattern)
    unread = len(remaining)
    for _shard, file in read_each(remaining):
        if not isinstance(file, SitemapError):
            found |= patterns.matching(file.urls)
            unread -= 1
        elif not is_missing(file):
            break  # a storage that is down is not asked again
        if time.monotonic() >= deadline:
            break
    return Matches(text, len(found), list(map(Link, sorted(found)[:_EXAMPLES])), not unread)


def _own_site_first(pattern: Pattern) -> list[Shard]:
    own = Shard.objects.filter(section__site__host=pattern.host)
    return [*own, *Shard.objects.exclude(section__site__host=pattern.host)]


def exclusions_of(
    site: Site, urls: Sequence[str], instance: Model | None = None
) -> list[Exclusion]:
    """Find what leaves out these URLs or this object. One from the settings has no key."""
    found = []
    for each in [*_stored().exclude(pattern=""), *(Exclusion(pattern=p) for p in site.exclude)]:
        with suppress(ValueError):  # code may have stored a bad pattern
            if Patterns([parse_pattern(each.pattern)]).matching(urls):
                found.append(each)
    if instance is not None:
        model = instance._meta.model
        keys = {str(instance.pk), key_as_text(model, instance.pk)}
        found += _stored().filter(content_type__in=content_types_of(model), object_id__in=keys)
    return found


def object_exclusions_at(site: Site, urls: Sequence[str]) -> list[Exclusion]:
    """Find the exclusions of the objects for which builds have found any of these URLs."""
    recorded = Exclusions().recorded_urls(site.name)
    names = {name for name, own in recorded.items() if not own.isdisjoint(urls)}
    found = []
    for each in _stored().exclude(content_type=None) if names else ():
        target = excluded_object(each.content_type_id or 0, each.object_id)
        if target and object_name(RowRef(target[0]._meta.label, target[1])) in names:
            found.append(each)
    return found


def _stored() -> QuerySet[Exclusion]:
    return Exclusion.objects.using(state_database()).order_by("pk")


def url_to_leave_out(request: HttpRequest, admin_site: AdminSite, target: str | Model) -> str:
    """Return the address of the form for a URL or an object, or "" if the user may not use it."""
    if not may(request, admin_site, "add", Exclusion):
        return ""
    query: dict[str, object] = {"pattern": target}
    if isinstance(target, Model):
        kind = ContentType.objects.get_for_model(target, for_concrete_model=False)
        query = {"model": kind.pk, "key": key_as_text(target._meta.model, target.pk)}
    return f"{admin_url(admin_site, Exclusion, 'add')}?{urlencode(query)}"


class ExclusionForm(_ModelForm):
    """Accepts a new pattern only once its user has been told how many pages it takes out."""

    def has_only_to_be_confirmed(self) -> bool:
        return list(self.errors) == ["__all__"] and self.has_error("__all__", "unconfirmed")

    def clean(self) -> None:
        super().clean()
        pattern = self.cleaned_data.get("pattern")
        if pattern and pattern not in (self.instance.pattern, self.data.get("counted")):
            with suppress(ValueError):  # which the model reports
                parse_pattern(pattern)
                raise ValidationError(gettext("Check the number of pages."), "unconfirmed")


class ExclusionAdmin(_ModelAdmin):
    form = ExclusionForm
    change_form_template = "suave_sitemap_django/exclusion.html"
    search_fields = ["pattern", "reason", "author"]
    ordering = ["-pk"]

    class Media:
        css = {"all": ["suave_sitemap_django/admin.css"]}

    def has_view_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_view_permission(request, obj) and not is_from_a_tenant(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and not is_from_a_tenant(request)

    def has_change_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_change_permission(request, obj) and not is_from_a_tenant(request)

    def has_delete_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not is_from_a_tenant(request)

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        @admin.display(description=_("Pages left out"), ordering="pattern")
        def pages(exclusion: Exclusion) -> str:
            named = self._name_object(request, exclusion)
            return format_html(
                '<span class="sitemap-address">{}</span>',
                named.name if named else exclusion.pattern,
            )

        return [pages, "short_reason", "author", "added"]

    @admin.display(description=_("Reason"))
    def short_reason(self, exclusion: Exclusion) -> str:
        return Truncator(exclusion.reason).chars(100)

    @admin.display(description=_("Added"), ordering="created")
    def added(self, exclusion: Exclusion) -> str:
        return when(exclusion.created)

    def get_fields(self, request: HttpRequest, obj: Exclusion | None = None) -> list[Any]:
        is_of_an_object = obj.content_type_id if obj else "model" in request.GET
        fields = ["reason"] if is_of_an_object else ["pattern", "reason"]
        return [*fields, *self.get_readonly_fields(request, obj)]

    def get_readonly_fields(self, request: HttpRequest, obj: Exclusion | None = None) -> list[str]:
        return ["author", "added"] if obj else []

    def get_form(
        self, request: HttpRequest, obj: Exclusion | None = None, change: bool = False, **kw: Any
    ) -> Any:
        """Return the form's class. For a new exclusion, the query may name its object."""
        kw["widgets"] = {
            "pattern": AdminTextInputWidget(attrs={"class": "vLargeTextField", "dir": "ltr"}),
            "reason": forms.Textarea(attrs={"rows": 3, "class": "vLargeTextField"}),
        }
        form: Any = super().get_form(request, obj, change, **kw)
        if obj or "model" not in request.GET:
            return form
        exclusion = self._of_the_object_in(request)

        class ObjectForm(form):  # type: ignore[misc]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs | {"instance": exclusion})

        return ObjectForm

    def _of_the_object_in(self, request: HttpRequest) -> Exclusion:
        """Make an unsaved exclusion of the object in the query, which the user must see."""
        try:
            kind = ContentType.objects.get_for_id(int(request.GET["model"]))
        except (ValueError, ContentType.DoesNotExist):
            raise Http404 from None
        exclusion = Exclusion(content_type_id=kind.pk, object_id=request.GET.get("key", ""))
        named = self._name_object(request, exclusion)
        if not (named and named.admin_url):
            raise PermissionDenied
        return exclusion

    def _name_object(self, request: HttpRequest, exclusion: Exclusion) -> NamedObject | None:
        if exclusion.content_type_id is None:
            return None
        model = ContentType.objects.get_for_id(exclusion.content_type_id).model_class()
        if model is None:
            return NamedObject(str(exclusion))
        return name_object(request, self.admin_site, model, exclusion.object_id)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        form = context["adminform"].form
        context["excluded_object"] = self._name_object(request, form.instance)
        if form.has_only_to_be_confirmed():
            context["errors"] = []  # it is a question, and no mistake
        if "pattern" in form.fields and (form.is_bound or form.instance.pk is None):
            with suppress(ValueError):
                context["matches"] = find_matches((form["pattern"].value() or "").strip())
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(
        self, request: HttpRequest, obj: Exclusion, form: BaseForm, change: bool
    ) -> None:
        if not change:
            obj.author, obj.created = request.user.get_username()[:255], timezone.now()
        super().save_model(request, obj, form, change)
        if running_watcher(recent_builds()):
            message = gettext("The watcher will update the sitemap in a moment.")
        else:
            message = gettext("The sitemap stays as it is until the next build.")
        self.message_user(request, message)
