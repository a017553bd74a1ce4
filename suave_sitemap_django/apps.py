from django.apps import AppConfig
from django.core import checks


class SuaveSitemapConfig(AppConfig):
    name = "suave_sitemap_django"
    verbose_name = "Sitemaps"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from .checks import TAG, check_configuration

        checks.register(check_configuration, TAG)
