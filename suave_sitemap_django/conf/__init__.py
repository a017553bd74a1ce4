"""The settings as frozen values, and the surroundings in which a site is read."""
