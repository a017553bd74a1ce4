from django.dispatch import Signal

sitemaps_published = Signal()
"""Sent with `report`, a BuildReport, once a build's transaction has committed."""
