"""A project's Sitemap to checked XML entries, one key range at a time."""
