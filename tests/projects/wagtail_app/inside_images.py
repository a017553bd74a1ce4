from datetime import timedelta
from io import StringIO
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connection
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from home.models import Slide
from wagtail.contrib.sitemaps import views
from wagtail.images.models import Image, Rendition
from wagtail.models import ReferenceIndex, Site
from wagtail.signal_handlers import disable_reference_index_auto_update

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import lease
from suave_sitemap_django.contrib.wagtail import images as images_module
from suave_sitemap_django.contrib.wagtail.sitemaps import PageSitemap

from .content import (
    HOST,
    add,
    build,
    configured,
    draft,
    entries,
    fresh,
    home,
    images,
    picture,
    using,
)


def embedded(key):
    return f'<embed embedtype="image" id="{key}" format="left" alt="A picture"/>'


def subclass(**members):
    return using(type("Pages", (PageSitemap,), members))


@pytest.fixture
def full_page():
    names = ["cover", "slide", "block", "row", "text", "intro"]
    cover, slide, block, row, text, intro = map(picture, names)
    picture("unused")
    block.contextual_alt_text, block.decorative = "A block", False
    return add(
        "full",
        cover=cover,
        slides=[Slide(image=slide), Slide(image=cover)],
        body=[("picture", block), ("row", [row]), ("text", embedded(text.pk))],
        intro=embedded(intro.pk) + embedded(987654),  # one that has been deleted
    )


def test_it_lists_the_images_of_every_kind_of_field_once(full_page):
    assert build() == []
    assert images() == {"/": [], "/full/": ["cover", "slide", "block", "row", "text", "intro"]}
    made = entries()
    assert build(force=True) == []  # now from the renditions' rows
    assert entries() == made


def test_it_lists_the_pages_that_wagtails_view_lists(full_page):
    add("draft", live=False)
    add("below", add("private")).get_parent().view_restrictions.create(restriction_type="login")
    add("grüner-tee", full_page)
    build()
    request = RequestFactory().get("/", secure=True, headers={"host": HOST})
    theirs = views.sitemap(request).context_data["urlset"]
    assert len(theirs) == 3
    assert {url.loc for url in entries().values()} == {url["location"] for url in theirs}


def test_the_manuals_class_chooses_the_rendition_and_the_fields(full_page):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="10" height="10"></svg>'
    add("logo", cover=Image.objects.create(title="Logo", file=ContentFile(svg, "logo.svg")))
    with configured(SITEMAPS="home.sitemaps.sitemaps"):
        assert build() == []
        found = [image.loc for url in entries().values() for image in url.images]
    assert [Path(url).name for url in found] == [
        "cover.width-1200.format-webp.webp",
        "slide.width-1200.format-webp.webp",
        "logo.width-1200.svg",
    ]


def test_without_a_rendition_it_lists_no_images(full_page):
    with subclass(image_rendition=None):
        build()
        assert images() == {"/": [], "/full/": []}
    assert not Rendition.objects.exists()


def test_a_cropped_rendition_follows_the_focal_point():
    image = picture("oak")
    add("oak", cover=image)
    with subclass(image_rendition="fill-50x50"):
        build()
        (before,) = entries()["/oak/"].images
        image.focal_point_x = image.focal_point_y = 20
        image.focal_point_width = image.focal_point_height = 10
        image.save()
        build(pending=True)
        (after,) = entries()["/oak/"].images
    assert before.loc != after.loc == f"https://{HOST}{image.get_rendition('fill-50x50').url}"


def test_a_renditions_own_url_is_used(monkeypatch):
    add("oak", cover=picture("oak"))
    build()
    monkeypatch.setattr(Rendition, "url", "https://cdn.example/oak.png")
    build()
    assert entries()["/oak/"].images[0].loc == "https://cdn.example/oak.png"


@pytest.mark.parametrize(
    ("members", "named"),
    [
        ({"image_rendition": "huge-1"}, "huge"),
        ({"image_fields": "cover"}, "['cover']"),
        ({"image_fields": ["covre"]}, "covre"),
    ],
)
def test_a_mistake_in_the_class_fails_the_section_and_is_named(members, named):
    with subclass(**members):
        (failure,) = build_sitemaps().failures()
    assert named in failure


def test_no_image_of_a_draft_a_scheduled_revision_or_a_private_page_is_listed():
    draft(add("edited", cover=picture("live")), cover=picture("draft"))
    tomorrow = timezone.now() + timedelta(days=1)
    slides = [Slide(image=picture("scheduled"))]
    draft(add("scheduled"), slides=slides, go_live_at=tomorrow).publish()
    add("unpublished", cover=picture("unpublished"), live=False)
    private = add("private", cover=picture("private"))
    add("below", private, cover=picture("below"))
    alias = fresh(private).create_alias(recursive=True, update_slug="alias")
    fresh(alias).create_alias(update_slug="alias-of-alias")
    private.view_restrictions.create(restriction_type="login")
    build()
    assert {"/edited/", "/scheduled/"} <= images().keys()
    assert {path: own for path, own in images().items() if own} == {"/edited/": ["live"]}
    assert [each.image.title for each in Rendition.objects.all()] == ["Live"]


def test_an_image_that_left_with_the_last_child_object_is_not_listed():
    page = add("oak", slides=[Slide(image=picture("removed"))])
    page.slides = []
    page.save()
    build()
    assert images()["/oak/"] == []


def test_a_reference_that_holds_no_key_is_passed_over():
    add(
        "oak", cover=picture("cover"), slides=[Slide(image=picture("unsaved"))], intro=embedded("x")
    )
    ReferenceIndex.objects.filter(model_path="slides.item.image").update(
        content_path="slides.None.image"
    )
    assert build() == []
    assert images()["/oak/"] == ["cover"]


def test_a_published_page_has_its_images_before_wagtails_task_has_run():
    page = add("oak", cover=picture("draft"), live=False)
    with disable_reference_index_auto_update():
        draft(page, cover=picture("final")).publish()
    build()
    assert images()["/oak/"] == ["final"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("no picture")])
def test_a_missing_or_broken_file_costs_only_its_image_and_is_named(damage):
    bad = picture("bad")
    add("oak", cover=bad, slides=[Slide(image=picture("good"))])
    damage(Path(bad.file.path))
    (reason,) = build()
    assert f'Image {bad.pk}, "Bad" (original_images/bad.png) cannot be read' in reason
    assert images() == {"/": [], "/oak/": ["good"]}


def test_more_pages_take_no_more_queries():
    counts = []
    with configured(ROWS_PER_SHARD=1000):
        for numbers in (range(2), range(2, 12)):
            for number in numbers:
                slides = [Slide(image=picture(f"slide{number}"))]
                add(f"page{number}", cover=picture(f"cover{number}"), slides=slides)
            build()
            with CaptureQueriesContext(connection) as queries:
                build()
            counts.append(len(queries))
        assert sum(map(len, images().values())) == 24
    assert counts[0] == counts[1] > 0


def test_making_renditions_shows_progress_and_keeps_the_lease(monkeypatch):
    add("oak", slides=[Slide(image=picture(f"slide{number}")) for number in range(4)])
    make, signs_of_life, seen = Image.create_rendition, [], []
    note = lease.BuildLease.note_progress
    monkeypatch.setattr(
        lease.BuildLease, "note_progress", lambda self: (signs_of_life.append(1), note(self))
    )
    monkeypatch.setattr(
        Image, "create_rendition", lambda *given: (seen.append(len(signs_of_life)), make(*given))[1]
    )
    monkeypatch.setattr(images_module, "SECONDS_BETWEEN_NOTES", 0)
    output = StringIO()
    call_command("build_sitemaps", stdout=output)
    assert len(set(seen)) == 4
    assert "Making renditions: 3 of the next 4" in output.getvalue()


def test_the_manuals_function_gives_each_wagtail_site_its_sitemap():
    root = add("second", home().get_parent(), cover=picture("second"))
    Site.objects.create(hostname="second.example", port=443, root_page=root)
    with configured(SITES="mysite.sitemap_sites.from_wagtail"):
        build()
        (url,) = entries("second.example").values()
        assert images() == {"/": []}
    assert url.loc == "https://second.example/"
    assert url.images[0].loc == "https://second.example/media/images/second.max-1600x1600.png"
