"""Runs a watcher turn by turn."""


def settle(watcher):
    for _ in range(100):
        if not watcher.turn():
            return
    raise AssertionError("it never rests")
