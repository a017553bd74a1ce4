from django.contrib import admin

from ..models import Section
from .inlines import AttachedImageInline, AttachedVideoInline
from .status import StatusAdmin

__all__ = ["AttachedImageInline", "AttachedVideoInline", "StatusAdmin"]

admin.site.register(Section, StatusAdmin)
