"""Read-only pages of what is published, behind the permission `view_section`."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import django
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.translation import gettext

from ..conf import ConfigurationError
from ..core import SitemapError
from ..models import Shard, SiteIndex
from ..models.state import database_time
from ..pages import printable
from ..published import PublishedSite
from ..publishing.report import label_of
from ..shard_file import ShardFile
from . import overview
from .display import Moment, Pager
from .entries import ENTRIES_PER_PAGE, Entry, Place
from .health import Health
from .lookup import Lookup
from .problems import MAX_PAGED, Namer, problems_of
from .sections import is_a_tenants, live_sections, published_site, section_troubles, site_of_request
from .shard_files import xml_of

_ROWS_PER_PAGE = 25
_SHORT_LIST = 10


class StatusAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    stale_after = timedelta(hours=36)

    def get_urls(self) -> list[URLPattern]:
        views: list[tuple[str, Callable[..., HttpResponse], str]] = [
            ("", self.changelist_view, "changelist"),
            ("lookup/", self.lookup_view, "lookup"),
            ("<int:pk>/", self.section_view, "detail"),
            ("<int:pk>/shard/<int:number>/", self.shard_view, "shard"),
        ]
        return [
            path(
                route, self.admin_site.admin_view(view), name=f"suave_sitemap_django_section_{name}"
            )
            for route, view, name in views
        ]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The pages show every site, and a tenant's staff give themselves their permissions.
        return super().has_view_permission(request, obj) and not is_a_tenants(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        self._check_permission(request)
        health, search = Health(self.stale_after), printable(request.GET.get("q", "").strip())
        sections = Pager.of(request, "p", overview.sections_matching(search), _ROWS_PER_PAGE)
        troubles = Pager.of(request, "troubles", health.troubles, _SHORT_LIST)
        builds = [(build, Moment(build.started, health.now)) for build in health.builds]
        sites = list(SiteIndex.objects.exclude(host="")[:2])
        context = {
            "health": health,
            "totals": overview.totals(),
            "index_url": overview.index_url(sites[0]) if len(sites) == 1 else "",
            "has_many_sites": len(sites) > 1,
            "troubles": troubles,
            "search": search,
            "sections": sections,
            "lines": [overview.SectionLine(row, health.now) for row in sections.page],
            "marks": list(overview.waiting_marks(health.now)),
            "builds": Pager.of(request, "builds", builds, _SHORT_LIST),
            "is_overview": True,
            **(extra_context or {}),
        }
        return self._page(request, "status", gettext("Sitemap status"), context)

    def lookup_view(self, request: HttpRequest) -> TemplateResponse:
        self._check_permission(request)
        text = request.GET.get("url", "").strip()
        context: dict[str, object] = {"pasted": text}
        try:
            lookup = Lookup(request, text) if text else None
        except ConfigurationError as error:
            context["error"] = error.message
        except ValueError:
            context["error"] = gettext(
                "That is not the address of a page. Paste it from the browser, or give its path."
            )
        else:
            if lookup:
                problems = self._namer(request, lookup.published).named(lookup.problems)
                context |= {"lookup": lookup, "problems": problems}
        return self._page(request, "lookup", gettext("Look up a URL"), context)

    def section_view(self, request: HttpRequest, pk: int) -> TemplateResponse:
        self._check_permission(request)
        row, now = get_object_or_404(live_sections(), pk=pk), database_time()
        shards = Shard.objects.filter(section=row).order_by("number")
        shard_pager = Pager.of(request, "shards", shards, _ROWS_PER_PAGE)
        problems = Pager.of(request, "problems", problems_of(row), _ROWS_PER_PAGE)
        context = {
            "line": overview.SectionLine(row, now),
            "index_url": overview.index_url(row.site),
            "troubles": list(section_troubles(live_sections().filter(pk=pk))),
            "shards": shard_pager,
            "dated_shards": [(shard, Moment(shard.modified, now)) for shard in shard_pager.page],
            "problem_pager": problems,
            "problems": self._namer(request, published_site(row.site)).named(problems.page),
            "max_paged": MAX_PAGED,
        }
        title = gettext("Section %(name)s") % {"name": label_of(row.site_id, row.label)}
        return self._page(request, "section", title, context)

    def shard_view(self, request: HttpRequest, pk: int, number: int) -> TemplateResponse:
        self._check_permission(request)
        shards = Shard.objects.select_related("section__site")
        shard = get_object_or_404(shards, section__pk=pk, number=number)
        context: dict[str, object] = {"shard": shard, "parent": shard.section}
        if published := published_site(shard.section.site):
            # The query changes with the shard, since a browser would show its cached copy.
            context["xml_url"] = f"{published.url_of(shard, gzipped=False)}?v={shard.digest[:12]}"
        try:
            pager = Pager.of(request, "p", ShardFile(xml_of(shard)).lines, ENTRIES_PER_PAGE)
        except SitemapError as error:
            context["error"] = error.message
        else:
            lines = enumerate(pager.page, start=pager.page.start_index())
            entries = [Entry(line, Place(shard, position)) for position, line in lines]
            context |= {"pager": pager, "entries": entries}
        name = label_of(shard.section.site_id, shard.section.label)
        title = gettext("Shard %(number)d of %(section)s") % {"number": number, "section": name}
        return self._page(request, "shard", title, context)

    def _check_permission(self, request: HttpRequest) -> None:
        if not self.has_view_permission(request):
            raise PermissionDenied

    def _namer(self, request: HttpRequest, published: PublishedSite | None) -> Namer:
        links = published is not None
        if published and published.site.context:  # a key may be another object on another host
            own = site_of_request(request)
            links = own is not None and own.site.name == published.site.name
        return Namer(request, self.admin_site, links=links)

    def _page(
        self, request: HttpRequest, template: str, title: str, context: dict[str, object]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {
            **self.admin_site.each_context(request),
            "title": title,
            "opts": self.opts,
            "has_links": True,
            "crumbs_are_a_list": django.VERSION >= (6, 1),
        }
        return TemplateResponse(request, f"suave_sitemap_django/{template}.html", common | context)
