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
import datetime
import functools
from django import urls
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.conf import settings
from django.db import models
from django.db.models import Count, F, FilteredRelation, Prefetch, Q, Value, signals
from django.db.models.query import ModelIterable
from django.db.models.query_utils import DeferredAttribute
from django.urls import reverse, reverse_lazy
from django.utils import timezone, translation
from django.utils.text import slugify

from suave_sitemap_django.core import SitemapImage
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
    cover = models.FileField()
    stockists = models.ManyToManyField(Maker, related_name="stocked")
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
    file = models.FileField()
    hidden = models.BooleanField()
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

# What would make a method give something else on a light row, by a part of the reason that
# --explain gives.
TRAPS = {
    "Photo.__init__() may change alt": Project(
        photo="def __init__(row, *args):\n    super().__init__(*args)\n    " + _CHANGED
    ),
    "Photo.from_db() may change alt": Project(
        photo="@classmethod\ndef from_db(cls, *args, **kwargs):\n"
        f"    row = super().from_db(*args, **kwargs)\n    {_CHANGED}\n    return row"
    ),
    "post_init receiver p.change may change any field": Project(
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
    "Product.__init__() may change slug": Project(
        product="def __init__(self, *args):\n    super().__init__(*args)\n"
        "    self.slug = self.slug or 'untitled'"
    ),
    "descriptor of Photo.position may change any": Project(
        before="class Own(DeferredAttribute):\n    def __set__(self, row, value):\n"
        "        row.__dict__['position'] = value\n"
        "        if row.pk > 3: row.__dict__['alt'] = 'changed'",
        after="Photo.position = Own(Photo._meta.get_field('position'))",
    ),
    "which has a descriptor of its own": Project(
        before=_SHOUTING, after="Photo.alt = Shouting(Photo._meta.get_field('alt'))"
    ),
    "reads alt, which has a descriptor": Project(
        after="Photo.alt = type('Own', (DeferredAttribute,), {})(Photo._meta.get_field('alt'))"
    ),
    "gives alt another meaning": Project(rows=".extra(select={'alt': \"'other'\"})"),
    "gives label another meaning": Project(
        url='f"/{self.pk}/{self.label}/"', photo="label = 'x'", rows=".annotate(label=F('alt'))"
    ),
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
    "distinct() also compares": Project(rows=".annotate(n=F('product__photos__pk')).distinct()"),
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
    "no ordinary function": Project(
        section="location = functools.partial(lambda row: f'/{row.pk}/')"
    ),
    "no column, relation or method": Project(
        after="Photo.get_absolute_url = functools.partialmethod(lambda self: f'/{self.pk}/')"
    ),
    "in `self.product.photos.count`": Project(url='f"/{self.pk}/{self.product.photos.count()}/"'),
    "no source": Project(after="Section.location = eval('lambda self, row: f\"/{row.pk}/\"')"),
    "hands the row on, in `{self.maker}`": Project(url='f"/{self.pk}/{self.maker}/"'),
    "`type(self)`": Project(url='f"/{self.pk}/{type(self).__module__}/"'),
    "`locals`": Project(url="'/{self.pk}/{self.alt}/'.format(**locals())"),
    "`isinstance(self, tuple)`": Project(url='f"/{self.pk}/{isinstance(self, tuple)}/"'),
    "reads count": Project(url="f'/{self.pk}/' + str(hasattr(self, 'count'))"),
    "reads _state": Project(url="f'/{self.pk}/' + str(hasattr(self, '_state'))"),
    "may change seen": Project(
        url="f'/{self.pk}/' + str(getattr(self, 'seen', 0))",
        photo="def __init__(self, *args):\n    super().__init__(*args)\n"
        "    self.seen = self.pk > 3",
    ),
    "__init__() may change alt.": Project(
        photo="def __init__(row, *args):\n    super().__init__(*args)\n    row.__mend()\n"
        "def __mend(row):\n    " + _CHANGED
    ),
    "`getattr(row, 'mend')`": Project(
        photo="def __init__(row, *args):\n    super().__init__(*args)\n    getattr(row, 'mend')()\n"
        "def mend(row):\n    " + _CHANGED
    ),
    "unusual way": Project(
        after="def change(**kwargs):\n    row = kwargs['instance']\n"
        f"    {_CHANGED}\nsignals.post_init.connect(change, Photo)"
    ),
    "any field with `super()`": Project(
        photo="def __init__(self, *args):\n"
        "    super().__init__(*[each and 'late' if each == 'top' else each for each in args])"
    ),
    "`self.maker`": Project(
        url="f'/{self.pk}/' + ('a' if self.maker else 'b')",
        maker="def __bool__(self):\n    return self.pk == 1",
    ),
    "`node = self`": Project(
        photo="def get_absolute_url(self):\n    node = self\n    if self.pk > 3:\n"
        "        node = self.product\n    return f'/{self.pk}/{node.pk}/'"
    ),
    "a name that may change": Project(
        before="class Next:\n    name = 'pk'",
        section="def location(self, row):\n    path = f'/{getattr(row, Next.name)}/'\n"
        "    Next.name = 'alt' if row.pk == 3 else 'pk'\n    return path",
    ),
    "`global COUNT`": Project(
        section="def location(self, row):\n    global COUNT\n    COUNT = row.pk\n"
        "    return reverse('int', args=[count()])",
        after="count = lambda: COUNT",
    ),
    "nested too deeply": Project(url="self.get_absolute_url()"),
    "takes other arguments": Project(section="def location(self, row, more):\n    return '/a/'"),
    "paginator of its own": Project(
        section="paginator = property(lambda self: Sitemap.paginator.fget(self))"
    ),
    "location() changes the row": Project(
        section="def location(self, row):\n    row.position = 1\n    return f'/{row.pk}/'\n"
        "def priority(self, row):\n    return row.position"
    ),
    "priority() changes the row": Project(
        section="i18n = True\ndef priority(self, row):\n    row.alt = 'seen'\n    return 0.5"
    ),
}

# What runs on light rows, and may give something else in the next build.
UNREPEATABLE = {
    "`timezone.now`": Project(
        section="def priority(self, row):\n    updated = row.product.updated\n"
        "    return 0.9 if updated and (timezone.now() - updated).days < 9000 else 0.1"
    ),
    "`datetime.date.today`": Project(url="f'/{datetime.date.today().year > 2000}/{self.pk}/'"),
    "`self.product.day.today`": Project(url="f'/{self.product.day.today().year > 0}/{self.pk}/'"),
    "`translation.override`": Project(
        photo="def get_absolute_url(self):\n"
        "    with translation.override('de' if self.pk > 3 else 'en'):\n"
        "        return reverse('cup', args=[self.pk, 'a'])"
    ),
    "`translation.activate`": Project(
        url="reverse('cup', args=[self.pk, 'a'])",
        section="def priority(self, row):\n"
        "    translation.activate('de' if row.pk in (4, 5) else 'en')",
    ),
    "`Last.key`, which it sets": Project(
        before="class Last:\n    key = 0",
        section="def location(self, row):\n    Last.key = row.pk\n"
        "    return f'/{row.pk}/'\ndef priority(self, row):\n    return Last.key / 10",
    ),
    "`self.missing`": Project(section="def priority(self, row):\n    return self.missing"),
    "a list or a dict": Project(
        before="SEEN = []",
        section="def location(self, row):\n    SEEN.append(row.pk)\n    return f'/{SEEN[-1]}/'",
    ),
    "converts its values": Project(
        before="class Local(models.TextField):\n    def from_db_value(self, value, *args):\n"
        "        return f'{value}-{translation.get_language()}'",
        photo="alt = Local(null=True)",
    ),
    "whose name it computes": Project(
        url="reverse('int' if self.pk > 3 else 'str', args=[self.pk])"
    ),
    "current_app=": Project(url="reverse('int', args=[self.pk], current_app='inner')"),
}

# What looks as awkward, and changes nothing.
HARMLESS = {
    "remembering __init__": Project(
        photo="def __init__(self, *args, **kwargs):\n    super().__init__(*args, **kwargs)\n"
        "    self._old = self.__dict__.get('alt'), getattr(self, 'position')\n    self.note()\n"
        "def note(self):\n    self.__maker = self.maker_id"
    ),
    "remembering from_db": Project(
        photo="@classmethod\ndef from_db(cls, db, names, values, **kwargs):\n"
        "    row = super().from_db(db, names, values, **kwargs)\n"
        "    row._loaded = dict(zip(names, values))\n    return row"
    ),
    "receiver": Project(
        after="def note(sender, instance, **kwargs):\n    instance._position = instance.position\n"
        "signals.post_init.connect(note, Photo)"
    ),
    "descriptor of another field": Project(
        before="class Own(DeferredAttribute):\n    def __set__(self, row, value):\n"
        "        row.__dict__[self.field.attname] = value",
        after="Product.rank = Own(Product._meta.get_field('rank'))",
    ),
    "dangling key": Project(photo=_DANGLING_KEY),
    "dangling key that is joined": Project(
        url='f"/{self.pk}/"', rows=".select_related('product')", photo=_DANGLING_KEY
    ),
    "name with two underscores": Project(rows=".annotate(product__slug=Value('other'))"),
    "annotation": Project(url='f"/{self.pk}/{self.twice}/"', rows=".annotate(twice=F('pk') * 2)"),
    "ambiguous in a join": Project(rows=".extra(where=['id > 1'])"),
    "decorator": Project(
        after="def loud(method):\n"
        "    return functools.wraps(method)(lambda self: method(self).replace('top', 'TOP'))\n"
        "Photo.get_absolute_url = loud(Photo.get_absolute_url)"
    ),
    "super": Project(section="def location(self, row):\n    return super().location(row) + 'x'"),
    "super in a model": Project(
        after="class Sub(Photo):\n    class Meta:\n        proxy = True\n"
        "        app_label = 'testapp'\n    def get_absolute_url(self):\n"
        "        return super().get_absolute_url() + str(isinstance(self, Photo))\n"
        "Section.items = lambda self: Sub.objects.order_by('pk')"
    ),
    "late branch": Project(
        section="def location(self, row):\n    product = row.product\n"
        "    if row.pk > 7 and row.maker:\n"
        "        return f'/{row.maker.logo}/{product.rank}/{row.pk}'\n    return f'/{row.pk}/'"
    ),
    "helpers": Project(
        before="def path_of(row, kind='int'):\n    return reverse(kind, args=[row.pk])",
        section="def location(self, row):\n    return self.path(row) + path_of(row=row)\n"
        "def path(self, row):\n    return urls.reverse('str', args=[row.position])",
    ),
    "getattr": Project(
        url="f'/{self.pk}/' + str((getattr(self, 'alt'), getattr(self, 'no', "
        "1), hasattr(self, 'label')))"
    ),
    "try": Project(
        photo="def get_absolute_url(self):\n    try:\n"
        "        return reverse('slug', args=[self.alt])\n"
        "    except urls.NoReverseMatch:\n        return f'/{self.pk}/'"
    ),
    "cached property": Project(
        url='f"/{self.pk}/{self.word}/"', photo="word = functools.cached_property(lambda s: s.alt)"
    ),
    "constants": Project(
        before="PREFIXES = {0: 'a', 1: 'b'}",
        section="prefix = 'p'\ndef location(self, row):\n    kind = PREFIXES.get(row.position)\n"
        "    meta = row._meta.model_name\n"
        "    return f'/{self.prefix}/{kind}/{settings.LANGUAGE_CODE}/{meta}/{row.pk}'",
    ),
    "own reverse": Project(
        url="reverse('int', args=[self.pk])",
        after="def reverse(name, args):\n    return f'/own/{args[0]}/'",
    ),
    "query": Project(url="reverse('int', args=[self.pk], query={'a': self.position})"),
    "lazy": Project(url="reverse_lazy('slug', args=[self.alt]) + self.maker.logo"),
    "formats": Project(url='f"/{self.pk:03}/{self.alt!r}/{self.product.updated:%Y/%m}/"'),
    "slugify": Project(url="reverse('product', args=[self.pk, slugify(self.alt or 'none')])"),
    "comprehension": Project(url="'/'.join(str(x) for x in ['', self.pk, self.alt] if x != 'top')"),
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
    "a lambda that a lambda makes": Project(
        section="location = (lambda word: lambda s, r: f'/{word}/{r.pk}')('a')"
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
