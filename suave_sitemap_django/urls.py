from django.urls import path, register_converter

from . import converters, views
from .published import INDEX_NAME

register_converter(converters.ShardConverter, "suave_sitemap_shard")
register_converter(converters.KeyConverter, "suave_sitemap_key")

app_name = "suave_sitemap"
urlpatterns = [
    path(INDEX_NAME, views.index, name="index"),
    path("<suave_sitemap_shard:name>", views.shard, name="shard"),
    path("<suave_sitemap_key:key>.txt", views.indexnow_key, name="indexnow-key"),
]
