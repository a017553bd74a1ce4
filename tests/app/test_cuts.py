"""A section without a key is cut where it was cut before, so that an edit moves nothing else."""

import re
from dataclasses import replace

import pytest
from django.contrib.sitemaps import Sitemap
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.common.pages import PageBatch
from suave_sitemap_django.writing.allowed_urls import AllowedUrls
from suave_sitemap_django.writing.documents import Cuts, Documents
from suave_sitemap_django.writing.writer import ProblemLog, Writer
from tests.support.effort import examples
from tests.support.shop import HOST, crawl, section, use, written

COUNT = 6


def cut(numbers, before, max_urls, batch_size):
    made = []
    cuts = Cuts(COUNT, {document.first_url: document.urls for document in before})
    site = AllowedUrls(
        HOST, "shop.test", (), lambda host: False, multilingual=False, has_own_links=False
    )
    documents = Documents(made.append, max_urls, cuts)
    writer = Writer(site, documents, ProblemLog())
    for start in range(0, len(numbers), batch_size):
        urls = [f"{HOST}/{number}/" for number in numbers[start : start + batch_size]]
        writer.write(PageBatch(len(urls), urls))
    documents.close()
    return [replace(each, pieces=(b"".join(each.pieces),)) for each in made]


edits = st.tuples(st.sampled_from(["insert", "delete", "rename"]), st.integers(0, 40))


@settings(max_examples=examples(100))
@given(
    st.lists(edits, min_size=10, max_size=30), st.sampled_from([COUNT, 50_000]), st.integers(1, 9)
)
def test_each_edit_writes_at_most_two_files_and_no_edit_none(edits, max_urls, batch_size):
    numbers = list(range(40))
    before = cut(numbers, [], max_urls, batch_size)
    assert [document.urls for document in before] == [6] * 6 + [4]
    for new, (edit, at) in enumerate(edits, start=100):
        numbers[at : at + (edit != "insert")] = [] if edit == "delete" else [new]
        after = cut(numbers, before, max_urls, batch_size)
        assert len(set(after) - set(before)) <= 2
        assert sum(document.urls for document in after) == len(numbers)
        assert max(document.urls for document in after) <= min(max_urls, 2 * COUNT)
        assert cut(numbers, after, max_urls, 1000) == after
        before = after


def test_a_list_that_grows_at_its_head_does_not_get_a_file_for_each_item():
    numbers, files = [0], []
    for new in range(1, 60):
        numbers.insert(0, new)
        files = cut(numbers, files, 50_000, 10)
    assert len(files) <= len(numbers) / 2


def with_a_summary(self, page, site, protocol):
    return [{"location": f"{HOST}/all/{page}/"}] * (page == 1) + Sitemap.get_urls(
        self, page, site, protocol
    )


@pytest.mark.parametrize(
    ("size", "rows_per_shard", "members"),
    [(100_000, 10_000, {}), (1000, 100, {"get_urls": with_a_summary, "limit": 250})],
    ids=["list", "by Django's pages"],
)
def test_one_edit_to_a_published_section_writes_at_most_two_shards(
    configure, size, rows_per_shard, members
):
    configure(ROWS_PER_SHARD=rows_per_shard)
    paths = [f"/{number}/" for number in range(size)]
    use(pages=section(paths, **members))
    build_sitemaps()
    for at, removed, added in [
        (0, 0, ["/new/"]),
        (rows_per_shard + 1, 1, []),
        (size // 2, 1, ["/b/"]),
    ]:
        paths[at : at + removed] = added
        assert 1 <= written(build_sitemaps()) <= 2
    assert written(build_sitemaps()) == 0
    listed = [re.findall("<loc>(.*?)</loc>", shard.xml.decode()) for shard in crawl().values()]
    assert sorted(url for urls in listed for url in urls if "/all/" not in url) == sorted(
        HOST + path for path in paths
    )
