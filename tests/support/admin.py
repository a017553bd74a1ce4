"""Reads the admin's pages as their user does."""

from django.contrib.auth.models import Permission, User
from django.test import Client
from selectolax.lexbor import LexborHTMLParser

from suave_sitemap_django.models import Section

STATUS = "/admin/suave_sitemap_django/section/"


class Page:
    def __init__(self, client, url=STATUS, /, **query):
        self.response = client.get(url, query) if query else client.get(url)
        self._read()

    @classmethod
    def after_post(cls, client, url, /, **data):
        page = cls.__new__(cls)
        page.response = client.post(url, data, follow=True)
        page._read()
        return page

    def _read(self):
        assert self.response.status_code == 200
        self._tree = LexborHTMLParser(self.response.content.decode())

    def values(self, selector, attribute="value"):
        return [node.attributes[attribute] for node in self._tree.css(selector)]

    def texts(self, selector):
        return [" ".join(node.text(separator=" ").split()) for node in self._tree.css(selector)]

    def text(self, selector="#content-main"):
        return " ".join(self.texts(selector))

    def links(self, selector="#content-main"):
        return [node.attributes["href"] for node in self._tree.css(f"{selector} a")]


def section_url(name, site="default"):
    return f"{STATUS}{Section.objects.get(name=name, site=site).pk}/"


def staff(*permissions):
    user = User.objects.create(username=f"editor {User.objects.count()}", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client()
    client.force_login(user)
    return client
