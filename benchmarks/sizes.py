"""The shape of the table, which the plan and the measurements share."""

HIDDEN_EVERY = 21
"""Every 21st product is not live, so items() filters it out."""
SCANS_PER_ROW = 1000


def last_key(urls):
    """How many rows hold `urls` live ones."""
    return urls + urls // (HIDDEN_EVERY - 1)
