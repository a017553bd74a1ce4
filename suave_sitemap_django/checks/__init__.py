"""System checks. They make no query, so that they also pass before the first migration."""

from django.core import checks

from ..conf.settings import CHECKS_TAG

TAG = CHECKS_TAG


def warning(number: int, message: str, hint: str) -> checks.Warning:
    return checks.Warning(message, hint, id=f"{TAG}.W{number:03}")
