from django.urls import path, register_converter

from . import converters, views

register_converter(converters.SectionConverter, "suave_sitemap_section")
register_converter(converters.NumberConverter, "suave_sitemap_number")
register_converter(converters.KeyConverter, "suave_sitemap_key")

_SHARD = "sitemap-<suave_sitemap_section:section>-<suave_sitemap_number:number>"

app_name = "suave_sitemap"
urlpatterns = [
    path("sitemap.xml", views.index, name="index"),
    path(f"{_SHARD}.xml.gz", views.shard, {"form": "gzip"}, name="shard"),
    path(f"{_SHARD}.xml", views.shard, {"form": "xml"}, name="shard-xml"),
    path("<suave_sitemap_key:key>.txt", views.indexnow_key, name="indexnow-key"),
]
