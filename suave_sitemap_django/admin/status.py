"""The pages that show what is published, and their two actions."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import django
from django.apps import apps
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import Count, F, Min, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.encoding import iri_to_uri
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.views.decorators.http import require_POST
from pydantic import ValidationError

from ..api import build_sitemaps
from ..building.history import recent_builds
from ..building.report import label_of
from ..common.pages import printable
from ..conf.settings import ConfigurationError
from ..core import SitemapCode, SitemapError
from ..models import Build, Exclusion, Mark, PageChange, Section, Shard, SiteIndex, Trouble
from ..models.state import database_time
from ..published.shard_file import ShardFile
from ..published.site import PublishedSite
from ..status.health import MAX_AGE, UNPUBLISHED, Health, running_watcher
from ..status.served import WAIT_SECONDS, Served, live_sections
from ..status.wording import DISMISSIBLE, named, notices_of
from .access import admin_url, is_from_a_tenant, may
from .chart import charts_of
from .display import Link, Pager
from .entries import ENTRIES_PER_PAGE, Entry, Place
from .lookup import Lookup
from .problems import MAX_PAGED, explain_problems, section_problems

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Section]
else:
    _ModelAdmin = admin.ModelAdmin

logger = logging.getLogger(__name__)

QUICK_BUILD_SECONDS = 10
_ROWS_PER_PAGE = 25
_SHORT_LIST = 10


class StatusAdmin(_ModelAdmin):
    stale_after = timedelta(seconds=MAX_AGE)

    def get_urls(self) -> list[URLPattern]:
        def route(pattern: str, view: Callable[..., HttpResponse], name: str) -> URLPattern:
            view = self.admin_site.admin_view(view)
            # ATOMIC_REQUESTS would hide a build from other processes until it ends.
            for alias in settings.DATABASES if name == "build" else ():
                view = transaction.non_atomic_requests(alias)(view)
            return path(pattern, view, name=f"suave_sitemap_django_section_{name}")

        return [
            route("", self.changelist_view, "changelist"),
            route("lookup/", self.lookup_view, "lookup"),
            route("changes/", self.changes_view, "changes"),
            route("build/", require_POST(self.build_view), "build"),
            route("dismiss/", require_POST(self.dismiss_view), "dismiss"),
            route("<int:pk>/", self.section_view, "detail"),
            route("<int:pk>/shard/<int:number>/", self.shard_view, "shard"),
        ]

    def has_view_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        return super().has_view_permission(request, obj) and not is_from_a_tenant(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Section | None = None) -> bool:
        return False

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> TemplateResponse:
        self._require(request)
        health, search = Health(self.stale_after.total_seconds()), _parameter(request, "q")
        sections = Pager.of(request, "p", _sections_matching(search), _ROWS_PER_PAGE)
        sites = list(SiteIndex.objects.exclude(host="")[:2])
        published = _published_site(sites[0]) if len(sites) == 1 else None
        notices = notices_of(health.troubles, health.served)
        builds = Pager.of(request, "builds", health.builds, _SHORT_LIST)
        begun = Trouble.objects.filter(build_id__in=[each.pk for each in builds.page])
        errors = dict(begun.exclude(reason="").order_by("-pk").values_list("build_id", "reason"))
        context = {
            "health": health,
            "now": health.now,
            "troubles": Pager.of(request, "troubles", notices, _SHORT_LIST),
            "falls": [
                (each, named(each, health.served))
                for each in health.falls
                if each.code == SitemapCode.SHRANK
            ],
            "not_served": {e.row.pk for e in health.stale if e.row and not e.is_served},
            "sites_without_pages": health.index_statuses.count(HTTPStatus.NOT_FOUND),
            "totals": _totals(),
            "published": published,
            "has_many_sites": len(sites) > 1,
            "search": search,
            "sections": sections,
            "charts": charts_of(list(sections.page), health.now),
            "waiting": list(_waiting_edits()),
            "builds": builds,
            "builds_with_errors": [(each, errors.get(each.pk, "")) for each in builds.page],
            "may_build": _has_permission(request, "build_sitemaps"),
            "may_dismiss": _has_permission(request, "dismiss_sharp_fall"),
            "is_overview": True,
            **(extra_context or {}),
        }
        return self._page(request, "status", gettext("Sitemap status"), context)

    def lookup_view(self, request: HttpRequest) -> TemplateResponse:
        self._require(request)
        text = request.GET.get("url", "").strip()
        context: dict[str, object] = {"pasted": text}
        try:
            context["lookup"] = Lookup(request, self.admin_site, text) if text else None
        except ConfigurationError as error:
            context["settings_error"] = error.message
        except ValueError:
            context["is_no_url"] = True
        return self._page(request, "lookup", gettext("Look up a page"), context)

    def changes_view(self, request: HttpRequest) -> TemplateResponse:
        self._require(request)
        chosen = {name: _parameter(request, name) for name in ("site", "section", "kind", "url")}
        rows = PageChange.objects.order_by("-pk")
        if site := chosen["site"]:
            by_host = SiteIndex.objects.filter(host=site.lower()).values_list("name", flat=True)
            rows = rows.filter(site__in=[site, *by_host])
        rows = rows.filter(**{name: chosen[name] for name in ("section", "kind") if chosen[name]})
        if chosen["url"]:
            rows = rows.filter(url__icontains=iri_to_uri(chosen["url"]))
        pager = Pager.of(request, "p", rows, ENTRIES_PER_PAGE)
        oldest = database_time() - PageChange.DAYS_KEPT * 86_400
        overflowed = Build.objects.filter(unrecorded__gt=0, started__gt=oldest - F("seconds"))
        labels = Section.objects.order_by("label").values_list("label", flat=True).distinct()
        context = {
            "chosen": chosen,
            "kinds": PageChange.Kind.choices,
            "labels": labels,
            "has_many_sites": SiteIndex.objects.count() > 1,
            "pager": pager,
            "changes": [(row, Link(row.url)) for row in pager.page],
            "overflowed": overflowed.order_by("-pk")[:_SHORT_LIST],
            "days_kept": PageChange.DAYS_KEPT,
        }
        return self._page(request, "changes", gettext("Recent changes"), context)

    def section_view(self, request: HttpRequest, pk: int) -> TemplateResponse:
        self._require(request)
        section, now = get_object_or_404(live_sections(), pk=pk), database_time()
        troubles = Trouble.standing(now).filter(site=section.site_id)
        troubles = troubles.filter(section__in=["", section.label]).order_by("pk")
        troubles = troubles.exclude(code=SitemapCode.SHRANK.value)
        published = _published_site(section.site)
        site = published.site if published else None
        problems = Pager.of(request, "problems", section_problems(section), _ROWS_PER_PAGE)
        shards = Shard.objects.filter(section=section).order_by("number")
        context = {
            "section": section,
            "now": now,
            "troubles": notices_of(troubles, Served()),
            "traceback": next(filter(None, troubles.values_list("traceback", flat=True)), ""),
            "charts": charts_of([section], now),
            "shards": Pager.of(request, "shards", shards, _ROWS_PER_PAGE),
            "problem_pager": problems,
            "problems": explain_problems(request, self.admin_site, site, problems.page),
            "max_paged": MAX_PAGED,
        }
        if published and published.site.base_url != section.base_url:
            context["is_not_served"] = True
        elif published and section.shard_count:
            context |= {"published": published, "index_url": published.section_url(section.name)}
        title = gettext("Section %(name)s") % {"name": label_of(section.site_id, section.label)}
        return self._page(request, "section", title, context)

    def shard_view(self, request: HttpRequest, pk: int, number: int) -> TemplateResponse:
        self._require(request)
        section = get_object_or_404(live_sections(), pk=pk)
        shard = get_object_or_404(Shard.objects.all(), section=section, number=number)
        context: dict[str, object] = {"parent": section}
        if published := _published_site(section.site):
            # The query changes with the file, since a browser would show its cached copy.
            context["xml_url"] = f"{published.url_of(shard, gzipped=False)}?v={shard.digest[:12]}"
        try:
            lines = ShardFile.read(shard, WAIT_SECONDS).lines
        except SitemapError as error:
            context["error"] = error.message
        else:
            pager = Pager.of(request, "p", lines, ENTRIES_PER_PAGE)
            numbered = enumerate(pager.page, start=pager.page.start_index())
            entries = [Entry(line, Place(shard, position)) for position, line in numbered]
            context |= {"pager": pager, "entries": entries}
        words = {"number": number, "section": label_of(section.site_id, section.label)}
        title = gettext("Sitemap file %(number)d of %(section)s") % words
        return self._page(request, "shard", title, context)

    def build_view(self, request: HttpRequest) -> HttpResponse:
        self._require(request, "build_sitemaps")
        is_quick = _seconds_of_a_full_build() < QUICK_BUILD_SECONDS
        is_strict = Trouble.are_edits_withheld()
        level, message = _build_here(is_strict) if is_quick else _build_later(is_strict)
        return self._finish(request, gettext("Build now"), message, level)

    def dismiss_view(self, request: HttpRequest) -> HttpResponse:
        """Dismiss the alarms with ids from `first` to `last`, so none that the user never saw."""
        self._require(request, "dismiss_sharp_fall")
        try:
            ids = int(request.POST["first"]), int(request.POST["last"])
        except (KeyError, ValueError):
            raise BadRequest("Give the ids of the first and the last alarm.") from None
        now = database_time()
        codes = [each for each in DISMISSIBLE if each == request.POST.get("code", DISMISSIBLE[0])]
        falls = Trouble.standing(now).filter(pk__range=ids, code__in=codes)
        names = falls.values_list("site", "section")[:_SHORT_LIST]
        shown = ", ".join(label_of(*each) if each[0] else gettext("all sections") for each in names)
        if not falls.update(ended=now):
            self.message_user(request, gettext("That alarm has ended already."))
            return HttpResponseRedirect(admin_url(self.admin_site, Section, "changelist"))
        message = gettext("Dismissed the alarm for %(names)s. The sitemap stays as it is.")
        return self._finish(request, gettext("Dismiss a sharp fall"), message % {"names": shown})

    def _finish(
        self, request: HttpRequest, action: str, message: str, level: int = messages.SUCCESS
    ) -> HttpResponse:
        """Put an action in the admin's history, and show its result on the status page."""
        LogEntry.objects.create(
            user_id=str(request.user.pk),
            content_type_id=ContentType.objects.get_for_model(Section).pk,
            object_repr=action,
            action_flag=CHANGE,
            change_message=message,
        )
        self.message_user(request, message, level)
        return HttpResponseRedirect(admin_url(self.admin_site, Section, "changelist"))

    def _require(self, request: HttpRequest, *permissions: str) -> None:
        """Refuse a user who may not see these pages, or lacks one of the further permissions."""
        has_further = all(_has_permission(request, each) for each in permissions)
        if not (self.has_view_permission(request) and has_further):
            raise PermissionDenied

    def _page(
        self, request: HttpRequest, template: str, title: str, context: dict[str, object]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {
            **self.admin_site.each_context(request),
            "title": title,
            "opts": self.opts,
            "may_see_status": True,
            "may_see_exclusions": may(request, self.admin_site, "view", Exclusion),
            "crumbs_are_a_list": django.VERSION >= (6, 1),
        }
        return TemplateResponse(request, f"suave_sitemap_django/{template}.html", common | context)


def _has_permission(request: HttpRequest, codename: str) -> bool:
    return request.user.has_perm(f"{Section._meta.app_label}.{codename}")


def _parameter(request: HttpRequest, name: str) -> str:
    return printable(request.GET.get(name, "").strip())


def _published_site(index: SiteIndex) -> PublishedSite | None:
    """Return the site, or None if its settings are broken or were never stored."""
    with suppress(ConfigurationError, ValidationError, ImportError):
        published = PublishedSite.stored(index)
        return published if published.root else None  # this loads the URLconf
    return None


def _totals() -> dict[str, int]:
    columns = ("shard_count", "urls", "images", "videos", "problem_count")
    sums = {f"all_{name}": Sum(name, default=0) for name in columns}
    return {
        "sites": SiteIndex.objects.exclude(host="").count(),
        **live_sections().aggregate(**sums),
    }


def _sections_matching(text: str) -> QuerySet[Section]:
    """Find sections by their names or sites. Those that failed or have problems come first."""
    rows = live_sections().annotate(host=F("site__host"), is_failing=Q(outcome__in=UNPUBLISHED))
    if text:
        names = Q(site__name__icontains=text) | Q(site__host__icontains=text)
        rows = rows.filter(names | Q(label__icontains=text))
    return rows.order_by("-is_failing", "-problem_count", "site", "pk")


def _waiting_edits() -> Iterator[dict[str, object]]:
    """Sum up the marks by model. A count of None stands for all of a model's objects."""
    groups = Mark.objects.values("model").annotate(
        marks=Count("pk"),
        keyed=Count("key"),
        keys=Count("key", distinct=True),
        since=Min("created"),
    )
    for each in groups.order_by("since")[:_ROWS_PER_PAGE]:
        name = each["model"]
        if name == Mark.EVERY_MODEL:
            name = gettext("Pages of every kind")
        else:
            with suppress(LookupError):
                name = str(capfirst(apps.get_model(name)._meta.verbose_name_plural))
        count = each["keys"] if each["keyed"] == each["marks"] else None
        yield {"name": name, "since": each["since"], "count": count}


def _seconds_of_a_full_build() -> float:
    """Tell how long a full build takes. The last on record may have been of one section only."""
    ended = [Build.Status.SUCCEEDED, Build.Status.FAILED]
    last = Build.objects.filter(kind=Build.Kind.FULL, status__in=ended).order_by("-pk").first()
    of_sites = SiteIndex.objects.exclude(host="").aggregate(all=Sum("seconds", default=0))["all"]
    return float(max(last.seconds if last else 0, of_sites))


def _build_here(is_strict: bool) -> tuple[int, str]:
    """Run a full build. Return the level and the text of a message about it."""
    try:
        report = build_sitemaps(strict=is_strict)
    except Exception as error:
        if isinstance(error, SitemapError) and error.code == SitemapCode.BUILD_IN_PROGRESS:
            return messages.INFO, gettext("A build is running already. Reload to see its result.")
        logger.info("The build that was started in the admin failed.", exc_info=True)
        return messages.ERROR, gettext("The build failed. This page says what to do.")
    kinds = ("added", "modified", "removed")
    counts = {kind: sum(getattr(each, kind) for each in report.sections) for kind in kinds}
    message = gettext("Built. Pages added: %(added)d, changed: %(modified)d, removed: %(removed)d.")
    if report.ok:
        return messages.SUCCESS, message % counts
    return messages.WARNING, f"{message % counts} {gettext('Something below needs attention.')}"


def _build_later(is_strict: bool) -> tuple[int, str]:
    """Have the watcher or the next build read every section."""
    if is_strict:  # neither of them would hold the edits back
        return messages.WARNING, gettext(
            "A build takes too long to wait for here, and edits are being held back. The next "
            "scheduled build publishes them if the cause is mended."
        )
    Mark.objects.create(model=Mark.EVERY_MODEL, created=database_time())
    if running_watcher(recent_builds()):
        return messages.INFO, gettext(
            "A build takes too long to wait for here, so the watcher will do it now. "
            "Reload to see when it is done."
        )
    return messages.WARNING, gettext(
        "A build takes too long to wait for here, and no watcher is running. The next scheduled "
        "build will do it. If that is too late, ask a developer to run build_sitemaps."
    )
