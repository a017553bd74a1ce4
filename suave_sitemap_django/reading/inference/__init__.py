"""Turns a section's plain methods into declarations. What is accepted is a closed list."""
