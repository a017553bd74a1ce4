"""Spares pytest, and each child process that uses the tests' settings, most garbage collection.

That is a quarter of the time that a short process takes.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
