"""System checks. They make no query, so that they also pass before the first migration."""

from collections.abc import Iterator

from django.core.checks import Error, Warning

from ..conf.settings import ConfigurationError, Mistake

TAG = "suave_sitemap"


def error(mistake: Mistake) -> Error:
    return Error(mistake.message, mistake.hint, id=f"{TAG}.E{mistake.number:03}")


def errors_of(refusal: ConfigurationError) -> Iterator[Error]:
    return map(error, refusal.mistakes)


def warning(number: int, message: str, hint: str) -> Warning:
    return Warning(message, hint, id=f"{TAG}.W{number:03}")
