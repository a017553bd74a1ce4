"""Notes which objects have changed, for a partial build to publish."""
