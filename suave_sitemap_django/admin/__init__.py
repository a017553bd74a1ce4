from django.contrib import admin

from ..models import AttachedImage, AttachedVideo, Exclusion, Section
from .attachments import (
    AttachedImageAdmin,
    AttachedImageInline,
    AttachedVideoAdmin,
    AttachedVideoInline,
)
from .exclusions import ExclusionAdmin
from .panel import SitemapListingMixin
from .status import StatusAdmin

__all__ = [
    "AttachedImageAdmin",
    "AttachedImageInline",
    "AttachedVideoAdmin",
    "AttachedVideoInline",
    "ExclusionAdmin",
    "SitemapListingMixin",
    "StatusAdmin",
]

admin.site.register(Section, StatusAdmin)
admin.site.register(Exclusion, ExclusionAdmin)
admin.site.register(AttachedImage, AttachedImageAdmin)
admin.site.register(AttachedVideo, AttachedVideoAdmin)
