"""Many small sites, from a callable SITES."""

import re
import statistics

from django.db import connection
from django.db.models.functions import Reverse

from suave_sitemap_django.api import mark_changed
from suave_sitemap_django.models import Exclusion

from .measuring import build, clock, expect, timed, unpublish
from .models import Page, Tenant
from .serving import get, most_queries, seconds_a_request
from .sitemaps import of_a_tenant

PAGES = 20
_FIXED = {"about", "contact"}
_seconds_in_callable = []


def sites():
    started = clock()
    hosts = Tenant.objects.values_list("host", flat=True)
    found = {host: {"BASE_URL": f"https://{host}"} for host in hosts}
    _seconds_in_callable.append(clock() - started)
    return found


def nothing_changed(count):
    hosts = _publish(count)
    figures = timed(lambda: build(written=0))
    for host in hosts[:: max(1, count // 20)]:
        _verify(host)
    return figures


def one_site(count):
    host, times = _publish(count)[-1], []
    for _ in range(30):
        _seconds_in_callable.clear()
        seconds = timed(lambda: build(written=0, site=host))["seconds"]
        times.append(seconds - sum(_seconds_in_callable))
    _verify(host)
    return {"seconds": statistics.median(times)}


def one_change(count, by_pattern):
    """Publishes an edit of one site's page, or the page's exclusion."""
    host, times = _publish(count)[-1], []
    for page in Page.objects.filter(tenant__host=host, is_post=False)[:7]:
        if by_pattern:
            Exclusion.objects.create(pattern=f"https://{host}/pages/{page.slug}/")
        else:
            Page.objects.filter(pk=page.pk).update(slug=Reverse("slug"))
            mark_changed(page, site=host)
        times.append(timed(lambda: build(written=1, pending=True))["seconds"])
    Exclusion.objects.all().delete()
    build(pending=True)
    _verify(host)
    return {"seconds": statistics.median(times)}


def request(count):
    """The mean of the index and a shard."""
    host = _publish(count)[-1]
    _verify(host)
    times = [seconds_a_request(p, host=host) for p in ("/sitemap.xml", "/sitemap-pages-1.xml.gz")]
    return {"seconds": statistics.mean(times), "queries": most_queries("pages", host)}


def _publish(count):
    hosts = [f"t{number}.shop.test" for number in range(count)]
    if Tenant.objects.count() != count:
        unpublish()
        Tenant.objects.all().delete()
        tenants = Tenant.objects.bulk_create(Tenant(host=host) for host in hosts)
        Page.objects.bulk_create(
            Page(tenant=tenant, slug=f"page-{tenant.pk}-{number}", is_post=number % 2 == 1)
            for tenant in tenants
            for number in range(PAGES)
        )
        build()
        if connection.vendor == "postgresql":
            # As autovacuum does within a minute. Until then, plans suit the tables' former size.
            connection.cursor().execute("ANALYZE")
    return hosts


def _verify(host):
    xml = "".join(get(f"/sitemap-{name}-1.xml", host=host).text for name in of_a_tenant)
    slugs = _FIXED.union(Page.objects.filter(tenant__host=host).values_list("slug", flat=True))
    expected = sorted(f"https://{host}/pages/{slug}/" for slug in slugs)
    expect(sorted(re.findall("<loc>(.*?)</loc>", xml)) == expected, f"{host} has the wrong pages")
