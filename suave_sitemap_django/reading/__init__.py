"""A project's Sitemap to batches of pages, one key range at a time."""
