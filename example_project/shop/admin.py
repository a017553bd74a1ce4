from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from suave_sitemap_django.admin import AttachedImageInline, AttachedVideoInline

from .models import Article, Product


@admin.register(Article)
class WithSitemapMediaAdmin(admin.ModelAdmin):
    inlines = [AttachedImageInline, AttachedVideoInline]


@admin.register(Product)
class ProductAdmin(WithSitemapMediaAdmin):
    readonly_fields = ["updated_at"]

    def save_model(self, request: HttpRequest, obj: Product, form: object, change: bool) -> None:
        obj.updated_at = timezone.now()  # its lastmod
        super().save_model(request, obj, form, change)
