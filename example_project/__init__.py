from importlib.util import find_spec

# Celery is optional here. A project that uses it imports its app without the test.
if find_spec("celery"):
    from .celery import app as celery_app  # noqa: F401
