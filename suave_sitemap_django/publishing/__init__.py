"""Plan ranges, build each, commit each site, then sweep and notify."""
