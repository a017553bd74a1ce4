"""Relations that WATCH must follow, beyond those of testapp."""

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.db import models


class Remark(models.Model):
    content_type = models.ForeignKey(
        "contenttypes.ContentType", models.CASCADE, db_constraint=False
    )
    object_id = models.IntegerField()
    about = GenericForeignKey()


class Aisle(models.Model):
    name = models.CharField(max_length=20, default="a")


class Tag(models.Model):
    name = models.CharField(max_length=20, default="t")


class Item(models.Model):
    name = models.CharField(max_length=20, default="i")
    aisle = models.ForeignKey(Aisle, models.SET_NULL, null=True, related_name="items")
    cover = models.ForeignKey("Picture", models.SET_NULL, null=True, related_name="+")
    tags = models.ManyToManyField(Tag, related_name="items")
    awards = models.ManyToManyField(Tag, through="Award", related_name="winners")
    similar = models.ManyToManyField("self")
    remarks = GenericRelation(Remark, related_query_name="item")


class Award(models.Model):
    item = models.ForeignKey(Item, models.CASCADE)
    tag = models.ForeignKey(Tag, models.CASCADE)


class Picture(models.Model):
    item = models.ForeignKey(Item, models.CASCADE, related_name="pictures")


if hasattr(models, "DB_CASCADE"):

    class Depot(models.Model):
        pass

    class Crate(models.Model):
        depot = models.ForeignKey(Depot, models.DB_CASCADE)
        next_depot = models.ForeignKey(Depot, models.DB_SET_NULL, null=True, related_name="+")
