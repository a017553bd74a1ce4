"""Copies what is published to plain files, for a web server or a CDN to serve."""

from .exporter import Exporter

__all__ = ["Exporter"]
