"""After any sequence of edits, the marks alone bring the sitemap up to date."""

from contextlib import suppress

from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from tests.support.effort import examples
from tests.support.shop import forget_all_builds, locs, section, use
from tests.watchapp.models import Aisle, Award, Item, Picture, Tag

WATCH = ["Item", "Picture.item", "Aisle.items", "Tag.items", "Tag.winners"]
KEYS = (1, 2, 3)


def location(self, item):
    """Spells out everything that the edits can change."""
    parts = [
        [item.pk, item.name, item.aisle and item.aisle.name, item.cover_id],
        *(sorted(f"{t.pk}{t.name}" for t in tags.all()) for tags in (item.tags, item.awards)),
        *(sorted(row.pk for row in rows.all()) for rows in (item.pictures, item.similar)),
    ]
    return "/" + "/".join("-".join(map(str, part)) or "none" for part in parts) + "/"


def get(model, key):
    return model.objects.get(pk=key)


def change(row, **fields):
    vars(row).update(fields)
    row.save()


def first_link(through, **fields):
    return through.objects.filter(**fields).earliest("pk")


Link = Item.tags.through
# Each takes two keys, and does nothing if a row that it needs is gone.
EDITS = {
    "save an item": lambda a, b: Item(pk=a, name=f"i{b}").save(),
    "save an aisle": lambda a, b: Aisle(pk=a, name=f"a{b}").save(),
    "save a tag": lambda a, b: Tag(pk=a, name=f"t{b}").save(),
    "save a picture": lambda a, b: Picture(pk=a, item=get(Item, b)).save(),
    "shelve": lambda a, b: change(get(Item, a), aisle_id=get(Aisle, b).pk),
    "choose a cover": lambda a, b: change(get(Item, a), cover_id=get(Picture, b).pk),
    "delete items": lambda a, b: Item.objects.filter(pk__in=[a, b]).delete(),
    "delete an aisle": lambda a, b: get(Aisle, a).delete(),
    "delete tags": lambda a, b: Tag.objects.filter(pk__in=[a, b]).delete(),
    "delete a picture": lambda a, b: Picture(pk=a, item_id=b).delete(),
    "tag": lambda a, b: get(Item, a).tags.add(get(Tag, b)),
    "untag": lambda a, b: get(Tag, a).items.remove(b),
    "retag": lambda a, b: get(Tag, a).items.set([get(Item, b)]),
    "clear a tag": lambda a, b: get(Tag, a).items.clear(),
    "move a link": lambda a, b: change(
        first_link(Link, item=a, tag__in=Tag.objects.exclude(items=b)), item_id=get(Item, b).pk
    ),
    "delete a link": lambda a, b: first_link(Link, item=a).delete(),
    "award": lambda a, b: get(Tag, a).winners.add(get(Item, b)),
    "move an award": lambda a, b: change(first_link(Award, item=a), item_id=get(Item, b).pk),
    "clear awards": lambda a, b: get(Tag, a).winners.clear(),
    "liken": lambda a, b: get(Item, a).similar.add(get(Item, b)),
    "clear the similar": lambda a, b: get(Item, a).similar.clear(),
}
edits = st.tuples(st.sampled_from(list(EDITS)), st.sampled_from(KEYS), st.sampled_from(KEYS))
steps = st.recursive(
    edits,
    lambda inner: st.tuples(st.sampled_from(["commit", "roll back"]), st.lists(inner, min_size=1)),
    max_leaves=6,
)


def perform(step):
    match step:
        case (ending, list() as inner):
            with transaction.atomic():
                for each in inner:
                    perform(each)
                transaction.set_rollback(ending == "roll back")
        case (name, a, b):
            with suppress(*(m.DoesNotExist for m in (Aisle, Award, Item, Link, Picture, Tag))):
                EDITS[name](a, b)


@transaction.atomic
def restock():
    """Each item refers to the rows of the next, so that no edit marks a page by luck."""
    for model in (Item, Aisle, Tag):
        model.objects.all().delete()
    for model in (Aisle, Tag, Item):
        model.objects.bulk_create(model(pk=key) for key in KEYS)
    Picture.objects.bulk_create(Picture(pk=key, item_id=key) for key in KEYS)
    for key in KEYS:
        Item.objects.filter(pk=key).update(aisle=key, cover=key % 3 + 1)
    Link.objects.bulk_create(Link(item_id=key, tag_id=key) for key in KEYS)
    Award.objects.bulk_create(Award(item_id=key, tag_id=key % 3 + 1) for key in KEYS)
    get(Item, 1).similar.add(3)


def check(sequence):
    restock()
    forget_all_builds()
    assert build_sitemaps().ok
    for step in sequence:
        perform(step)
    assert build_sitemaps(pending=True).ok
    from_marks = locs()
    forget_all_builds()
    assert build_sitemaps().ok
    assert from_marks == locs()


def test_pending_alone_publishes_what_a_first_build_would(configure):
    configure(WATCH=[f"watchapp.{entry}" for entry in WATCH], ROWS_PER_SHARD=1, STORAGE=None)
    configure(MAX_SHRINK=1)  # the steps may delete every row
    use(items=section(Item.objects.order_by("pk"), location=location))
    settings(max_examples=examples(30))(given(st.lists(steps, min_size=1, max_size=4))(check))()
