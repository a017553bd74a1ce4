"""The invariant: after any edits, an incremental build publishes what a first build would."""

import random
import uuid
from itertools import count

import pytest
from django.db import transaction
from django.db.models import F
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import Exclusion, PageChange
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
from tests.support.effort import slow
from tests.support.shop import HOST, add_products, crawl, locs, section, use, written
from tests.testapp.models import PairPage, Product, TextPage, UuidPage
from tests.testapp.sitemaps import About, BadItems, DeclaredProducts, Products

# Python and the databases disagree on the order of these texts and of version 1 UUIDs.
KEYS = {
    Product: lambda n: n * 7 - 50 or 1000,
    UuidPage: lambda n: uuid.UUID(int=(n * 37 % 41) << 100 | n << 20, version=1),
    TextPage: lambda n: f"{'aZé_B 茶'[n % 7]}{n}" if n else "",
    PairPage: lambda n: (n % 4, f"{'aZé'[n % 3]}{n}"),
}
numbers = st.lists(st.integers(0, 39), min_size=1, max_size=14, unique=True)
names = (f"s{number}" for number in count())


def lines_of(name):
    shards = [shard for file, shard in crawl().items() if file.startswith(f"sitemap-{name}-")]
    return sorted(line for shard in shards for line in shard.xml.splitlines() if b"<url>" in line)


@slow
@pytest.mark.parametrize("declared", [False, True], ids=["methods", "declared"])
@pytest.mark.parametrize("model", KEYS)
def test_an_incremental_build_equals_a_build_from_nothing(model, declared, configure):
    configure(MAX_SHRINK=1)  # the edits may delete every row
    rows, key_of = model.objects.all(), KEYS[model]
    # With a limit of 4, a range that has grown to five or six rows overflows.
    if declared:
        listing = section(rows, QuerySetSitemap, location=Route("slug", value=F("slug")), limit=4)
    else:
        listing = section(rows, location=lambda self, row: f"/{row.slug}/", limit=4)

    class Edits(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            rows.delete()
            self.name = next(names)

        @rule(chosen=numbers, hinted=st.booleans())
        def save(self, chosen, hinted):
            for number in chosen:
                model(pk=key_of(number), slug=next(names)).save()
            self.build_and_compare(chosen if hinted else None)

        @rule(chosen=numbers, all_but=st.booleans(), hinted=st.booleans())
        def delete(self, chosen, all_but, hinted):
            chosen = set(range(40)) - set(chosen) if all_but else chosen
            rows.filter(pk__in=list(map(key_of, chosen))).delete()
            self.build_and_compare(chosen if hinted else None)

        def build_and_compare(self, hints):
            use(**{self.name: listing})
            objects = hints and [(model, key_of(number)) for number in hints]
            assert build_sitemaps(objects=objects).ok
            incremental = lines_of(self.name)
            fresh = next(names)
            use(**{self.name: listing, fresh: listing})
            report = build_sitemaps()
            assert incremental == lines_of(fresh)
            assert len(incremental) == rows.count()
            assert written(report) == report.sections[1].shards_written

    run_state_machine_as_test(Edits, settings=settings(max_examples=5, stateful_step_count=8))


def figures(report):
    names = {"section", "outcome", "urls", "added", "removed", "modified"}
    return [each.model_dump(include=names) for each in report.sections]


@slow
@pytest.mark.parametrize("seed", range(2))
def test_after_any_steps_a_dry_run_and_the_log_agree_with_what_is_published(seed):
    dice = random.Random(seed)
    good = dice.choice([Products, DeclaredProducts])
    add_products(*range(1, 20))
    use(products=good, about=About)
    build_sitemaps()
    state, seen, trail, is_broken = set(locs()), 0, [], False
    for step in range(25):
        action = dice.choice(
            [
                "add",
                "delete",
                "delete",
                "slug",
                "pattern",
                "object",
                "include all",
                "fail",
                "mend",
                "mend",
            ]
        )
        first = dice.randint(1, 30)
        keys = range(first, first + dice.randint(1, 5))
        if action == "add":
            add_products(*[key for key in keys if not Product.objects.filter(pk=key).exists()])
        elif action == "delete":
            Product.objects.filter(pk__in=keys).delete()
        elif action == "slug":
            Product.objects.filter(pk__in=keys).update(slug=f"s{step}")
        elif action == "pattern":
            Exclusion.objects.create(pattern=f"/products/{first % 10}*")
        elif action == "object" and (product := Product.objects.filter(pk=first).first()):
            Exclusion.objects.create(content_object=product)
        elif action == "include all":
            Exclusion.objects.all().delete()
        elif action in ("fail", "mend"):
            is_broken = action == "fail"
            use(products=BadItems if is_broken else good, about=About)
        mark_changed(*[(Product, key) for key in keys])
        options = dice.choice(
            [
                {},
                {"pending": True},
                {"pending": True},
                {"strict": True},
                {"force": True},
                {"pending": True, "strict": True},
            ]
        )
        trail.append((action, first, options))
        before = crawl()
        dry = build_sitemaps(dry_run=True, **options)
        if dice.random() < 0.2:
            with transaction.atomic():
                build_sitemaps(**options)
                transaction.set_rollback(True)
        assert crawl() == before
        real = build_sitemaps(**options)
        assert figures(dry) == figures(real), trail
        rows = list(PageChange.objects.order_by("pk").values_list("kind", "url"))
        for kind, url in rows[seen:]:
            assert (url in state) == (kind != "added"), trail
            (state.discard if kind == "removed" else state.add)(url)
        seen = len(rows)
        now = locs()
        assert sorted(state) == sorted(now), trail
        prefixes = [each.pattern[:-1] for each in Exclusion.objects.exclude(pattern="")]
        assert not [url for url in now if any(url.startswith(HOST + each) for each in prefixes)], (
            trail
        )
        if not is_broken:
            assert real.ok, trail
            excluded = set(Exclusion.objects.values_list("object_id", flat=True))
            want = {
                HOST + product.get_absolute_url()
                for product in Product.objects.all()
                if str(product.pk) not in excluded
                and not any(product.get_absolute_url().startswith(each) for each in prefixes)
            }
            assert state == want | {HOST + "/about/"}, trail
