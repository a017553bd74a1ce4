"""The app for Wagtail: a section of its pages, their live updates, and its admin."""
