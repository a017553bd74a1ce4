from django.contrib import admin

from ..models import Section
from .inlines import AttachedImageInline, AttachedVideoInline
from .panel import SitemapListingMixin
from .status import StatusAdmin

__all__ = ["AttachedImageInline", "AttachedVideoInline", "SitemapListingMixin", "StatusAdmin"]

admin.site.register(Section, StatusAdmin)
