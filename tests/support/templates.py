"""Sitemap templates as projects write them."""

from suave_sitemap_django.core.protocol import IMAGE_NS, NEWS_NS, SITEMAP_NS, VIDEO_NS, XHTML_NS

LOC = "<loc>{{ url.location }}</loc>"
NEWS = """
<news:news>
  <news:publication><news:name>Daily</news:name><news:language>en</news:language></news:publication>
  <news:publication_date>{{ url.item.updated|date:"c" }}</news:publication_date>
  <news:title>{{ url.item.slug }}</news:title>
</news:news>
"""


def urlset(body):
    return (
        f'<urlset xmlns="{SITEMAP_NS}" xmlns:image="{IMAGE_NS}" xmlns:video="{VIDEO_NS}"\n'
        f'  xmlns:news="{NEWS_NS}" xmlns:xhtml="{XHTML_NS}" xmlns:my="urn:my">\n{body}\n</urlset>'
    )


def looping(entry):
    return urlset("{% for url in urlset %}<url>" + entry + "</url>{% endfor %}")


def install(settings, sources, *context_processors):
    """Puts the templates before those of the installed apps."""
    (engine,) = settings.TEMPLATES
    options = {
        "context_processors": [*engine["OPTIONS"]["context_processors"], *context_processors],
        "loaders": [
            ("django.template.loaders.locmem.Loader", sources),
            "django.template.loaders.app_directories.Loader",
        ],
    }
    settings.TEMPLATES = [{"BACKEND": engine["BACKEND"], "OPTIONS": options}]
