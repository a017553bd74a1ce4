"""A section without a key is cut where it was cut before, so that an edit moves nothing else."""

from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.pages import PageBatch
from suave_sitemap_django.writing.documents import Cuts, Documents
from suave_sitemap_django.writing.locations import Locations
from suave_sitemap_django.writing.writer import Writer
from tests.support.shop import HOST

COUNT = 6


def cut(numbers, before, max_urls, batch_size):
    made = []
    cuts = Cuts(COUNT, {document.first_url: document.urls for document in before})
    site = Locations(HOST, "shop.test", lambda host: False, multilingual=False)
    writer = Writer(site, Documents(made.append, max_urls, cuts))
    for start in range(0, len(numbers), batch_size):
        urls = [f"{HOST}/{number}/" for number in numbers[start : start + batch_size]]
        writer.write(PageBatch(len(urls), urls))
    writer.finish()
    return made


edits = st.tuples(st.sampled_from(["insert", "delete", "rename"]), st.integers(0, 40))


@settings(max_examples=100, derandomize=True)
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
