"""The filters of the admin's templates.

Django loads this module in every project, also one without the admin, so it imports none of it.
"""

import re
from datetime import UTC, date, datetime

from django.template import Library
from django.utils import formats, timezone
from django.utils.timesince import timesince
from django.utils.translation import gettext

from ..models.history import PageChange, in_epoch_seconds

register = Library()


@register.filter
def when(moment: float | date) -> str:
    """Write a date, or a time with its zone. A number is epoch seconds."""
    if isinstance(moment, datetime):
        moment = in_epoch_seconds(moment)
    if isinstance(moment, date):
        return formats.date_format(moment)
    local = datetime.fromtimestamp(moment, timezone.get_current_timezone())
    zone = local.strftime("%Z")
    name = zone if zone.isalpha() else f"UTC{zone}"  # many zones have only an offset
    return f"{formats.date_format(local, 'DATETIME_FORMAT')} {name}"


@register.filter
def ago(moment: float, now: float) -> str:
    if now - moment < 60:
        return gettext("less than a minute ago")
    age = timesince(datetime.fromtimestamp(moment, UTC), datetime.fromtimestamp(now, UTC))
    return gettext("%(age)s ago") % {"age": age}


@register.filter
def what_happened(change: PageChange) -> str:
    """Word a change. Another section may list the page all the while."""
    if change.kind == PageChange.Kind.ADDED:
        return gettext("added to the section")
    if change.kind == PageChange.Kind.REMOVED:
        return gettext("removed from the section")
    return gettext("changed")


@register.filter
def error_lines(error: str) -> str:
    """Give a failed system check its line breaks back. Errors are stored as one line."""
    if "System check identified" not in error:
        return error
    return re.sub(r"\\x1b\[[0-9;]*m", "", error).replace(r"\n", "\n").replace(r"\t", "\t")
