"""Other people's classes, read through their own get_urls()."""
