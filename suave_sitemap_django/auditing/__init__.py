"""Reads sitemaps back and finds what is wrong with them."""
