"""What Django's and Wagtail's sitemap views give, and we do not."""
