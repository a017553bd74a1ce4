"""What depends on the private parts of Django, or on a particular database or package."""
