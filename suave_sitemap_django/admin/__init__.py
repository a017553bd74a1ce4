from django.contrib import admin

from ..models import AttachedImage, AttachedVideo, Exclusion, Section
from .lists import AttachedImageAdmin, AttachedVideoAdmin, ExclusionAdmin
from .objects import AttachedImageInline, AttachedVideoInline, SitemapListingMixin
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
