"""Tests that run inside the project of test_wagtail_app.py, and what that project is given."""
