from django.contrib import admin

from ..models import Exclusion, Section
from .exclusions import ExclusionAdmin
from .inlines import AttachedImageInline, AttachedVideoInline
from .panel import SitemapListingMixin
from .status import StatusAdmin

__all__ = [
    "AttachedImageInline",
    "AttachedVideoInline",
    "ExclusionAdmin",
    "SitemapListingMixin",
    "StatusAdmin",
]

admin.site.register(Section, StatusAdmin)
admin.site.register(Exclusion, ExclusionAdmin)
