import subprocess
import sys

from suave_sitemap_django import core


def test_every_public_name_can_be_imported_and_no_other():
    assert [name for name in core.__all__ if not hasattr(core, name)] == []
    assert set(core.__all__) <= set(dir(core))
    assert not hasattr(core, "salvage_video")


def test_writing_and_compressing_an_index_loads_no_model_and_no_parser():
    code = (
        "import sys; from suave_sitemap_django.core import SitemapError, compress_sitemap, markup;"
        "compress_sitemap(markup.index_xml([('https://shop.test/1.xml', None)]));"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "suave_sitemap_django.core.markup" in loaded
    assert {"pydantic", "django", "suave_sitemap_django.core.parser"}.isdisjoint(loaded)
