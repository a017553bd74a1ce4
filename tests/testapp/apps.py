"""A nosy app. Like easy-thumbnails and django-auditlog, it listens to the writes of every model."""

from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save

SIGNALS = (pre_save, post_save, pre_delete, post_delete)

overheard = []
"""Fails the test at its end, even if the error below was caught."""


def pry(sender, instance, **kwargs):
    from suave_sitemap_django.models.state import State

    instance._seen_by_a_receiver = [sender._meta.label]
    if isinstance(instance, State):
        overheard.append(sender._meta.label)
        raise AssertionError(f"A receiver was handed a row of {sender._meta.label}.")


class NosyConfig(AppConfig):
    name = "tests.testapp"

    def ready(self):
        for signal in SIGNALS:
            signal.connect(pry)
