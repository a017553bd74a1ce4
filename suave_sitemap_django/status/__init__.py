"""What can be said of the sitemaps, as data: no request and no template is involved."""
