class Doubt(Exception):
    """Columns might not give what a method does. The text says why, for `--explain`."""
