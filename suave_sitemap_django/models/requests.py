"""What the web processes share about BUILD_ON_REQUEST."""

from django.db import models

from .state import State


class RequestedBuild(State):
    """When a request last set out to build a site, or failed to."""

    site = models.CharField(primary_key=True, max_length=100)
    tried = models.FloatField()

    def __str__(self) -> str:
        return self.site
