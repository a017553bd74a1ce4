from django.contrib import admin

from suave_sitemap_django.admin import AttachedImageInline, AttachedVideoInline

from .models import Article, Product


@admin.register(Product, Article)
class WithSitemapMediaAdmin(admin.ModelAdmin):
    inlines = [AttachedImageInline, AttachedVideoInline]
