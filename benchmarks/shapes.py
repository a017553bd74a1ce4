"""Sections as people write them: one for each thing that first kept a real class from columns."""

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.urls import reverse

from . import models


class Plain(Sitemap):
    model = models.Post

    def items(self):
        return self.model.objects.filter(is_live=True).order_by("pk")

    def lastmod(self, post):
        return post.updated_at


class Tracked(Plain):
    model = models.TrackedPost


class Remembering(Plain):
    model = models.RememberingPost


class Branching(Plain):
    model = models.BranchingPost

    def items(self):
        return super().items().select_related("category")


class OwnGetUrls(Plain):
    def get_urls(self, page=1, site=None, protocol=None):
        urls = super().get_urls(page=page, site=site, protocol=protocol)
        for url in urls:
            if url["item"].is_featured:
                url["changefreq"] = "daily"
        return urls


class Slugified(Plain):
    model = models.SlugifiedPost


class Dated(Plain):
    model = models.DatedPost


class Regex(Plain):
    def location(self, post):
        return reverse("regex-post", kwargs={"pk": post.pk, "slug": post.slug})


class Converted(Plain):
    def location(self, post):
        return reverse("converted-post", args=[post.pk, post.slug])


class Tuples(Plain):
    def items(self):
        return super().items().values_list("pk", "slug", "updated_at")

    def location(self, row):
        return reverse("post", args=[row[0], row[1]])

    def lastmod(self, row):
        return row[2]


class Ranked(Plain):
    def priority(self, post):
        if post.is_featured:
            return 0.8
        return 0.5

    def lastmod(self, post):
        return post.updated_at or post.published_at


class Listed(Plain):
    def items(self):
        return list(super().items())


class Odd(Plain):
    """The same section over clean columns, or over those that hold odd values."""

    model = models.OddPost
    route = settings.SETUP.get("route", "post")
    slug = settings.SETUP.get("slug", "slug")
    date = settings.SETUP.get("date", "updated_at")

    def location(self, post):
        return reverse(self.route, args=[post.pk, getattr(post, self.slug)])

    def lastmod(self, post):
        return getattr(post, self.date)


class OddKeys(Plain):
    model = models.OddPost
    key = settings.SETUP.get("key", "category")

    def location(self, post):
        return reverse("filed-post", args=[getattr(post, self.key).slug, post.pk, post.slug])


chosen = {"posts": globals()[settings.SETUP.get("shape", "Plain")]}
