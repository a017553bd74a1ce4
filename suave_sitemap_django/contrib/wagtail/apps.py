from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class WagtailSitemapConfig(AppConfig):
    name = "suave_sitemap_django.contrib.wagtail"
    label = "suave_sitemap_wagtail"
    verbose_name = _("Sitemaps for Wagtail")

    def ready(self) -> None:
        from . import receivers

        receivers.connect()
