"""How much a run tries. With CI or THOROUGH set, it tries everything.

Any other run must be quick, so it skips the slow tests and tries fewer generated examples.
"""

import os

import pytest

THOROUGH = bool(os.environ.get("CI") or os.environ.get("THOROUGH"))

slow = pytest.mark.skipif(not THOROUGH, reason="slow: set THOROUGH=1 to run it")
"""Marks a test that takes seconds: it starts many processes, builds many times, or waits."""


def examples(number):
    """Give the number of examples for a property test: all of them, or a fifth."""
    return number if THOROUGH else max(2, number // 5)
