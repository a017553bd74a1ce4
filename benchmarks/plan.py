"""What is measured, at which size, and the targets."""

from dataclasses import dataclass, field

SMALL, BASE, LARGE = 0.1, 1, 10


@dataclass(frozen=True)
class Run:
    label: str
    contender: str
    arguments: dict = field(default_factory=dict)
    scale: float = BASE
    repeats: int = 1
    app: str = ""
    images_per_row: int = 0
    videos_per_row: float = 0


DECLARED = {"section": "declared"}
DEBUGGING = {"section": "prefetching", "debug": True}
RUNS = {
    "floor": Run("The floor", "floor", repeats=5),
    "declared": Run("Ours, declared", "first_build", DECLARED, repeats=5),
    "unchanged": Run("Ours, declared, nothing changed", "nothing_changed", repeats=5),
    "one": Run("Ours, declared, objects=[one row]", "one_row", repeats=3),
    "methods": Run("Ours, unchanged Sitemap class", "first_build", {"section": "methods"}),
    "workers": Run("The same, two workers", "first_build", {"section": "methods", "workers": 2}),
    "django": Run("django.contrib.sitemaps", "django_views"),
    "static": Run("django-static-sitemaps", "static_sitemaps", app="static_sitemaps"),
    "icv": Run("django-icv-sitemaps", "icv", app="icv_sitemaps"),
    "media": Run(
        "Ours, declared, images and videos",
        "first_build",
        {"section": "media"},
        images_per_row=2,
        videos_per_row=0.1,
    ),
    "icv images": Run(
        "django-icv-sitemaps, images", "icv", {"images": True}, app="icv_sitemaps", images_per_row=2
    ),
    "debug": Run("Ours, prefetches and DEBUG", "first_build", DEBUGGING, images_per_row=2),
    "check": Run("check_sitemaps", "check"),
    "small debug": Run(
        "The same, a tenth of the rows", "first_build", DEBUGGING, SMALL, images_per_row=2
    ),
    "small one": Run("One row, a tenth of the rows", "one_row", scale=SMALL, repeats=3),
    "large": Run("Ours, declared, ten times the rows", "first_build", DECLARED, LARGE, repeats=3),
    "large one": Run("One row, ten times the rows", "one_row", scale=LARGE),
}

AT_MOST, AT_LEAST = "at most", "at least"
# The figure of the first run over that of the second, or by itself.
TARGETS = [
    ("Declared / the floor", "seconds", "declared", "floor", AT_MOST, 1.5),
    ("Django / declared", "seconds", "django", "declared", AT_LEAST, 20),
    ("icv / declared", "seconds", "icv", "declared", AT_LEAST, 4),
    ("icv images / declared with media", "seconds", "icv images", "media", AT_LEAST, 4),
    ("Nothing changed / the floor", "seconds", "unchanged", "floor", AT_MOST, 0.75),
    ("Django / unchanged class", "seconds", "django", "methods", AT_LEAST, 2),
    ("One row / full build", "seconds", "one", "declared", AT_MOST, 0.15),
    ("One worker / two", "seconds", "methods", "workers", AT_LEAST, 1.6),
    ("Ten times the rows / declared", "seconds", "large", "declared", AT_MOST, 11),
    ("Megabytes at ten times the rows", "megabytes", "large", None, AT_MOST, 150),
    ("Memory / that at a tenth, with DEBUG", "megabytes", "debug", "small debug", AT_MOST, 1.2),
    ("Megabytes of check_sitemaps", "megabytes", "check", None, AT_MOST, 300),
    ("Queries of a view", "queries", "declared", None, AT_MOST, 2),
]
