"""One step in a process of its own: python -m benchmarks.child MODULE.FUNCTION JSON_ARGUMENTS."""

import json
import sys

import django
from django.db import connection
from django.utils.module_loading import import_string


def create():
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)


def destroy():
    connection.creation.destroy_test_db(verbosity=0)


if __name__ == "__main__":
    django.setup()
    print(json.dumps(import_string(f"benchmarks.{sys.argv[1]}")(**json.loads(sys.argv[2]))))
