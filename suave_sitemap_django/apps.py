from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _


class SuaveSitemapConfig(AppConfig):
    name = "suave_sitemap_django"
    verbose_name = _("Sitemaps")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from .checks import TAG, check_configuration
        from .live import receivers

        checks.register(check_configuration, TAG)
        receivers.connect()
