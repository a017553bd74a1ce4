"""Plan ranges, build each, commit once, then sweep and notify."""
