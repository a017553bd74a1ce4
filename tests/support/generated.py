"""Writes a project's models and a Sitemap class as source, over the test app's tables."""

import importlib.util
import itertools
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.test.utils import isolate_apps

from tests.testapp.models import Maker, Photo, Product

from .shop import NOON

_TEMPLATE = """
import functools
from django import urls
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.db import models
from django.db.models import Count, F, FilteredRelation, Prefetch, Q, Value, signals
from django.db.models.query import ModelIterable
from django.db.models.query_utils import DeferredAttribute
from django.urls import reverse, reverse_lazy
from django.utils import translation
from django.utils.text import slugify

from suave_sitemap_django.sitemaps import QuerySetSitemap, Route

{0.before}

class Maker(models.Model):
    logo = models.CharField(max_length=100)
    class Meta:
        app_label = "testapp"
    def home(self):
        return "/makers/"
    {0.maker}

class Product(models.Model):
    slug = models.CharField(max_length=3000, null=True)
    updated = models.DateTimeField(null=True)
    day = models.DateField(null=True)
    rank = models.FloatField(null=True)
    code = models.UUIDField(null=True)
    maker = models.ForeignKey(Maker, models.CASCADE, null=True, related_name="products")
    class Meta:
        app_label = "testapp"
    def get_absolute_url(self):
        from django.urls import reverse
        return reverse("product", kwargs={{"pk": self.pk, "slug": self.slug}})
    {0.product}

class Photo(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="photos")
    maker = models.ForeignKey(Maker, models.CASCADE, null=True, related_name="photos")
    alt = models.TextField(null=True)
    position = models.IntegerField()
    class Meta:
        app_label = "testapp"
    @property
    def label(self):
        "A docstring."
        return f"{{self.position}}-{{self.alt}}"
    def get_absolute_url(self):
        return {0.url}
    {0.photo}

class Section({0.base}):
    def items(self):
        return Photo.objects.order_by("pk"){0.rows}
    {0.section}

{0.after}
"""
_numbers = itertools.count()


@dataclass(frozen=True)
class Project:
    """Each is the source for one place in the module. `+` puts two sets of changes together."""

    url: str = 'f"/photos/{self.pk}/{self.alt}/{self.product.slug}/"'
    base: str = "Sitemap"
    rows: str = ""
    before: str = ""
    maker: str = ""
    product: str = ""
    photo: str = ""
    section: str = ""
    after: str = ""

    def __add__(self, other):
        blocks = ("before", "maker", "product", "photo", "section", "after")
        return Project(
            url=self.url if other.url == Project.url else other.url,
            base=self.base if other.base == Project.base else other.base,
            rows=self.rows + other.rows,
            **{name: f"{getattr(self, name)}\n{getattr(other, name)}" for name in blocks},
        )

    @property
    def source(self):
        bodies = ("maker", "product", "photo", "section")
        indented = {name: getattr(self, name).replace("\n", "\n    ") for name in bodies}
        return _TEMPLATE.format(Project(**vars(self) | indented))

    def load(self):
        path = Path(settings.MEDIA_ROOT, f"project_{next(_numbers)}.py")
        path.write_text(self.source)
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("p", path))
        with isolate_apps("tests.testapp"):
            exec(compile(self.source, str(path), "exec"), vars(module))
        return module


def add_rows():
    """Photos 1 to 4 are ordinary, and among them are all that a build tries first."""
    Maker.objects.bulk_create([Maker(pk=1, logo="oak"), Maker(pk=2, logo="é &/")])
    usual = {"updated": NOON, "day": date(2025, 1, 2), "rank": 0.25, "maker_id": 1}
    Product.objects.bulk_create(
        [
            Product(pk=1, slug="stool", code=UUID(int=1), **usual),
            Product(pk=2, slug="Big_table", code=UUID(int=2**100), **usual | {"rank": 1}),
            Product(pk=3, slug=None),
            Product(pk=4, slug="a b/ü%{}", updated=datetime(1960, 1, 1, tzinfo=UTC), rank=7),
            Product(pk=5, slug="", **usual | {"maker_id": 2}),
        ]
    )
    rows = [
        *[(1, 1, "front", 0), (2, 1, "side", 1), (1, 1, "daily", 0), (2, 1, "top", 1)],
        *[(3, None, None, -1), (4, 2, "/é <x>?#", 30), (5, None, "", 0), (1, 2, "//cdn.test/a", 0)],
        *[(4, None, "a\nb", 1), (3, 1, "https://shop.test/own/", 2)],
    ]
    Photo.objects.bulk_create(
        Photo(pk=key, product_id=product, maker_id=maker, alt=alt, position=position)
        for key, (product, maker, alt, position) in enumerate(rows, start=1)
    )


# It spares the rows on which a build tries the real methods, so that the trial hides no mistake.
_CHANGED = "if row.position == 1 and row.pk > 3: row.alt = 'changed'"
_SHOUTING = (
    "class Shouting(DeferredAttribute):\n"
    "    def __get__(self, row, cls=None):\n"
    "        return self if row is None else row.__dict__['alt'] if row.pk < 4 else 'LOUD'\n"
    "    def __set__(self, row, value):\n"
    "        row.__dict__['alt'] = value"
)
_DANGLING_KEY = (
    "product = models.ForeignKey(Product, models.CASCADE, db_column='position', "
    "db_constraint=False)\nposition = models.IntegerField(db_column='product_id')"
)
_OTHER_PRODUCTS = "Product.objects.extra(select={'slug': \"'other'\"})"

# What makes a plain-looking method give something else than its columns, by a part of the reason
# that --explain gives.
TRAPS = {
    "its own __init__()": Project(
        photo="def __init__(row, *args):\n    super().__init__(*args)\n    " + _CHANGED
    ),
    "its own from_db()": Project(
        photo="@classmethod\ndef from_db(cls, *args, **kwargs):\n"
        f"    row = super().from_db(*args, **kwargs)\n    {_CHANGED}\n    return row"
    ),
    "post_init receiver": Project(
        after=f"def change(instance, **kwargs):\n    row = instance\n    {_CHANGED}\n"
        "signals.post_init.connect(change, Photo)"
    ),
    "its own __getattribute__()": Project(
        photo="def __getattribute__(self, name):\n    value = super().__getattribute__(name)\n"
        "    return 'other' if name == 'alt' and value == 'top' else value"
    ),
    "its own __setattr__()": Project(
        photo="def __setattr__(self, name, value):\n"
        "    super().__setattr__(name, 'other' if value == 'top' else value)"
    ),
    "its own __getattr__()": Project(
        url='f"/{self.pk}/{self.brand}/"',
        photo="brand = property(lambda self: self.maker.logo)\ndef __getattr__(self, name):\n"
        "    if name == 'brand': return 'none'\n    raise AttributeError(name)",
    ),
    "Product has its own __init__()": Project(
        product="def __init__(self, *args):\n    super().__init__(*args)\n"
        "    self.slug = self.slug or 'untitled'"
    ),
    "Photo.alt has a descriptor": Project(
        before=_SHOUTING, after="Photo.alt = Shouting(Photo._meta.get_field('alt'))"
    ),
    "reads alt, which has a descriptor": Project(
        after="Photo.alt = type('Own', (DeferredAttribute,), {})(Photo._meta.get_field('alt'))"
    ),
    "converts its values": Project(
        before="class Local(models.TextField):\n    def from_db_value(self, value, *args):\n"
        "        return f'{value}-{translation.get_language()}'",
        photo="alt = Local(null=True)",
    ),
    "gives alt another meaning": Project(rows=".extra(select={'alt': \"'other'\"})"),
    "gives label another meaning": Project(
        url='f"/{self.pk}/{self.label}/"', photo="label = 'x'", rows=".annotate(label=F('alt'))"
    ),
    "reads product__slug": Project(rows=".annotate(product__slug=Value('other'))"),
    "may give other rows": Project(
        rows=f".prefetch_related(Prefetch('product', {_OTHER_PRODUCTS}))"
    ),
    "follows product, for which": Project(
        section="def items(self):\n    product = Product.objects.get(pk=2)\n"
        "    product.slug = 'unsaved'\n    return product.photos.order_by('pk')"
    ),
    "follows product, for which the": Project(
        rows=".annotate(own=FilteredRelation('product', condition=Q(product__pk=1)))"
    ),
    "a base manager": Project(
        before="class Some(models.Manager):\n    def get_queryset(self):\n"
        "        return super().get_queryset().exclude(pk=4)",
        product="objects = Some()\nMeta.base_manager_name = 'objects'",
    ),
    "does not enforce": Project(photo=_DANGLING_KEY),
    "select_related() joins": Project(
        url='f"/{self.pk}/"',
        rows=".select_related('product')",
        photo=_DANGLING_KEY,
    ),
    "distinct() also compares": Project(rows=".annotate(n=F('product__photos__pk')).distinct()"),
    "ambiguous": Project(rows=".extra(where=['id > 1'])"),
    "already read": Project(
        section="def items(self):\n    rows = Photo.objects.order_by('pk')\n"
        f"    for row in rows:\n        {_CHANGED}\n    return rows"
    ),
    "rows of other classes": Project(
        before="class Specific(ModelIterable):\n    def __iter__(self):\n"
        f"        for row in super().__iter__():\n            {_CHANGED}\n            yield row",
        section="def items(self):\n    rows = Photo.objects.order_by('pk')\n"
        "    rows._iterable_class = Specific\n    return rows",
    ),
    "its own _fetch_all()": Project(
        before="class Rows(models.QuerySet):\n    def _fetch_all(self):\n"
        "        super()._fetch_all()\n        for row in self._result_cache:\n"
        f"            if not isinstance(row, Photo): break\n            {_CHANGED}",
        photo="objects = Rows.as_manager()",
    ),
    "no queryset": Project(
        section="def items(self):\n    return list(Photo.objects.order_by('pk'))"
    ),
    "has a decorator": Project(
        section="@(lambda method: method)\ndef location(self, row):\n    return f'/{row.pk}/'"
    ),
    "no ordinary function": Project(
        after="Photo.get_absolute_url = functools.partialmethod(lambda self: f'/{self.pk}/')"
    ),
    "an enclosing function": Project(
        after="def loud(method):\n"
        "    return functools.wraps(method)(lambda self: method(self).replace('top', 'TOP'))\n"
        "Photo.get_absolute_url = loud(Photo.get_absolute_url)"
    ),
    "uses super()": Project(
        section="def location(self, row):\n    return super().location(row) + 'x'"
    ),
    "more than one return": Project(
        section="def location(self, row):\n    if row.pk > 3:\n        return f'/late/{row.pk}'\n"
        "    return f'/{row.pk}/'"
    ),
    "no source": Project(after="Section.location = eval('lambda self, row: f\"/{row.pk}/\"')"),
    "has `reverse(": Project(
        url="reverse('int', args=[self.pk])",
        after="def reverse(name, args):\n    return f'/own/{args[0]}/'",
    ),
    "has `str(": Project(url="'/' + str(self.pk)", after="str = hex"),
    "query=": Project(url="reverse('int', args=[self.pk], query={'a': self.position})"),
    "current_app=": Project(url="reverse('int', args=[self.pk], current_app='inner')"),
    "reverse_lazy()": Project(url="reverse_lazy('slug', args=[self.alt]) + self.maker.logo"),
    "a DateTimeField": Project(url='f"/{self.pk}/{self.product.updated}/"'),
    ":03}": Project(url='f"/{self.pk:03}/"'),
    "!r}": Project(url='f"/{self.pk}/{self.alt!r}/"'),
    "slugify(": Project(url='f"/{self.pk}/{slugify(self.alt)}/"'),
    "has `PREFIX`": Project(url='f"/{PREFIX}/{self.pk}/"', before="PREFIX = 'p'"),
    "has `self.prefix`": Project(
        section="prefix = 'p'\ndef location(self, row):\n    return f'/{self.prefix}/{row.pk}/'"
    ),
    "reads maker, which": Project(url='f"/{self.pk}/{self.maker}/"'),
    "nested too deeply": Project(url="self.get_absolute_url()"),
    "takes other arguments": Project(section="def location(self, row, more):\n    return '/a/'"),
    "paginator of its own": Project(
        section="paginator = property(lambda self: Sitemap.paginator.fget(self))"
    ),
    "location() is more": Project(
        section="def location(self, row):\n    row.position = 1\n    return f'/{row.pk}/'\n"
        "def priority(self, row):\n    return row.position"
    ),
    "priority() is more": Project(
        section="i18n = True\ndef priority(self, row):\n    row.alt = 'seen'\n    return 0.5"
    ),
}

# What looks as awkward, and changes nothing.
HARMLESS = {
    "only": Project(rows=".only('position', 'product', 'maker')"),
    "defer": Project(rows=".defer('alt')"),
    "select_related": Project(rows=".select_related('product__maker')"),
    "prefetch_related": Project(rows=".prefetch_related('maker')"),
    "aggregate": Project(rows=".annotate(siblings=Count('product__photos'))"),
    "join": Project(rows=".filter(product__photos__position__gte=0).distinct()"),
    "null key": Project(rows=".exclude(maker__logo='é &/')"),
    "extra where": Project(rows=".extra(where=['1 = 1'])"),
    "field subclass": Project(photo="alt = type('Own', (models.TextField,), {})(null=True)"),
    "subclass": Project(
        after="class Sub(Photo):\n    class Meta:\n        proxy = True\n"
        "        app_label = 'testapp'\n    label = property(lambda self: 'sub')\n"
        "    def get_absolute_url(self, request=None):\n"
        "        return f'/{self.label}/{self.pk}/'\n"
        "Section.items = lambda self: Sub.objects.order_by('pk')"
    ),
    "two lambdas on a line": Project(
        section="other, location = lambda s, r: f'/a/{r.pk}', lambda s, r: f'/b/{r.pk}'"
    ),
    "on the instance": Project(
        section="def __init__(self):\n    self.location = lambda row: '/own/%d' % row.pk"
    ),
    "static": Project(section="location = staticmethod(lambda row: f'/{{{row.id}}}/{row.alt!s}')"),
    "declared location": Project(
        base="QuerySetSitemap",
        section="location = Route('slug', value=F('alt'))\n"
        "def changefreq(self, row):\n    return row.maker.logo",
    ),
}
