"""Copies what is published to plain files, for a web server or a CDN to serve."""
