"""Finds out which fields a section's methods read, so that they can run on light rows."""
