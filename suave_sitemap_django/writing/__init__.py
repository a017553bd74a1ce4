"""Batches of pages to checked XML documents, and the problems found on the way."""
