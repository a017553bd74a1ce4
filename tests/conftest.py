from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """So that `-k` can pick the tests that drive a browser."""
    if "page" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("in_chromium")
