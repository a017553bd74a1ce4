"""Every language has a prefix, and products have moved."""

from django.conf.urls.i18n import i18n_patterns
from django.urls import path

from . import urls

urlpatterns = [
    *urls.urlpatterns[:5],
    path("shop/<int:pk>/<slug:slug>/", urls.page, name="product"),
    *i18n_patterns(*urls.localized),
]
