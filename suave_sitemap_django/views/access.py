"""What all our views share: who may ask, and for which host."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.http.request import split_domain_port
from django.views.decorators.http import require_safe

from ..sites import project

View = Callable[..., HttpResponseBase]


def for_crawlers(view: View) -> View:
    view = login_not_required(require_safe(view))
    # ATOMIC_REQUESTS would fail before the view when a database is down, and would hide a
    # build from other requests until it ends.
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def hosts_of(request: HttpRequest) -> list[str]:
    """The host with its port, then without. The only site of a project answers on any host."""
    if not project().sites_callable and len(project().fixed_sites.by_host) == 1:
        return []
    name, port = split_domain_port(request.get_host())
    return [f"{name}:{port}", name] if port else [name]
