import doctest
import re
from datetime import date

import pytest
from django.core import checks
from django.core.management import get_commands, load_command_class

from example_project.shop import models
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.conf.settings import Site
from suave_sitemap_django.core import SitemapCode
from tests.support.needs import ROOT
from tests.support.shop import NOON, entries, problems, use

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text_of(name):
    return PAGES[name].read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(name), re.S)


def test_the_library_examples_print_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = "\n".join(blocks("library.md", "pycon"))
    session = doctest.DocTestParser().get_doctest(examples, {}, "library.md", None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert (result.failed, result.attempted > 0) == (0, True)


# An example with one of these words needs a project of its own. The module beside it runs it there.
RUN_IN_A_PROJECT = {
    "sentry_sdk": "test_fresh_project",
    "django.tasks": "test_fresh_project",
    "huey": "test_fresh_project",
    "django.setup()": "test_fresh_project",
    "template_name": "test_migration",
    "in_each_language": "test_migration",
    "sitemap_sites.from_django": "test_content_systems",
    "with django-": "test_site_recipes",
    "catalogue:detail": "test_oscar_and_filer",
    "mysite/": "test_wagtail_app",
    "contrib.wagtail": "test_wagtail_app",
}


def examples_in(name):
    found = blocks(name, "python")
    return [code for code in found if not any(word in code for word in RUN_IN_A_PROJECT)]


@pytest.mark.parametrize("name", [name for name in PAGES if examples_in(name)])
def test_python_examples_run_and_their_sections_build(name, transactional_db, settings, tmp_path):
    """A block that starts with the name of settings.py or urls.py extends that file."""
    settings.MEDIA_ROOT, settings.ROOT_URLCONF = tmp_path, "example_project.urls"
    product = models.Product.objects.create(name="Stool", slug="stool", updated_at=NOON)
    models.Photo.objects.create(product=product, file="a.jpg", alt="A stool")
    models.Article.objects.create(
        title="Oak", slug="oak", cover="b.jpg", published_on=date(2025, 3, 9)
    )
    original = settings.SUAVE_SITEMAP
    for code in examples_in(name):
        use()
        names = {"INSTALLED_APPS": [], "SUAVE_SITEMAP": dict(original), "urlpatterns": []}
        names |= {"DEBUG": True}
        names |= {"STORAGES": {}, "product": product, "__name__": "example_project.shop.example"}
        exec(code.replace("from shop.", "from example_project.shop."), names)
        settings.SUAVE_SITEMAP = names["SUAVE_SITEMAP"] | {"SITEMAPS": original["SITEMAPS"]}
        mistakes = {message.id for message in checks.run_checks(tags=["suave_sitemap"])}
        assert mistakes <= (
            {"suave_sitemap.E005", "suave_sitemap.E012"} if names["STORAGES"] else set()
        ), code
        settings.SUAVE_SITEMAP = original
        if "sitemaps" in names:
            use(**names["sitemaps"])
            assert (problems(build_sitemaps()), bool(entries())) == ([], True), code


def test_no_python_example_is_fenced_so_that_no_test_finds_it():
    fences = {fence for name in PAGES for fence in re.findall(r"```(\w+)", text_of(name))}
    assert {fence for fence in fences if fence.startswith("py")} == {"python", "pycon"}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(name)):
        page = PAGES[name].parent / target if target else PAGES[name]
        assert page.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_setting_code_and_option_is_documented():
    keys = {field.upper() for field in Site.model_fields} - {"NAME"}
    assert [key for key in keys if f"`{key}`" not in text_of("settings.md")] == []
    manual = "".join(map(text_of, PAGES))
    assert [code for code in SitemapCode if f"`{code.name}`" not in manual] == []
    parser = load_command_class(get_commands()["build_sitemaps"], "build_sitemaps").create_parser(
        "", ""
    )
    own_options = re.findall(r"--[\w-]+", parser.format_usage().partition("--version")[0])
    assert own_options
    assert [option for option in own_options if f"`{option}" not in text_of("commands.md")] == []
