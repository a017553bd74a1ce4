from django.db import models


class Page(models.Model):
    slug = models.CharField(max_length=100)

    class Meta:
        abstract = True

    def get_absolute_url(self):
        return f"/{self._meta.model_name}/{self.slug}/"


class Numbered(Page):
    updated = models.DateTimeField()


class Random(Page):
    id = models.UUIDField(primary_key=True)


class Named(Page):
    id = models.CharField(primary_key=True, max_length=20)
