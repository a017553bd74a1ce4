"""Sections read attribute by attribute: from declared columns, from methods, or both."""
