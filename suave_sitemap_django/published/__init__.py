"""Reads what is published: a site's indexes, and the lines of a shard."""
