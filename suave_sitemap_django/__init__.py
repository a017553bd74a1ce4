"""Valid, incremental, crash-safe sitemaps for large Django sites."""

__version__ = "0.4.0"
