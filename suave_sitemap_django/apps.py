from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _


class SuaveSitemapConfig(AppConfig):
    name = "suave_sitemap_django"
    verbose_name = _("Sitemaps")
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        """Django calls this for every app before it calls any app's ready()."""
        from .compat.caches import exempt
        from .models.state import State

        super().import_models()
        exempt([model for model in self.models.values() if issubclass(model, State)])

    def ready(self) -> None:
        from .conf.settings import CHECKS_TAG
        from .marks import receivers

        checks.register(_check_configuration, CHECKS_TAG)
        receivers.connect()


def _check_configuration(**_: object) -> list[checks.CheckMessage]:
    # Imported only now, since a web server runs no checks and need not load them.
    from .checks import check_configuration

    return check_configuration()
