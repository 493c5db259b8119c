from hypothesis import given, settings
from hypothesis import strategies as st

from modfs.plugin import Entry
from modfs.toolkit.pages import page_of

NAMES = st.text("a/.0", max_size=4)


def listed(keys, prefix, recursive, limit, taken):
    def scan(start):
        for key in sorted(key for key in keys if key >= start):
            taken.append(key)
            yield Entry(key)

    paths, cursor = [], None
    while True:
        entries, cursor = page_of(scan, prefix, recursive, cursor, limit)
        assert len(entries) <= limit
        paths += [entry.path for entry in entries]
        if cursor is None:
            return paths


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sets(NAMES.filter(bool)), st.text("a/", max_size=2), st.booleans(), st.integers(1, 3))
def test_pages_add_up_to_the_listing(keys, prefix, recursive, limit):
    rests = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
    wanted = {prefix + (it if recursive else "".join(it.partition("/")[:2])) for it in rests}
    assert listed(keys, prefix, recursive, limit, []) == sorted(wanted)


def test_a_folder_costs_one_key_however_many_it_holds():
    keys, taken = {f"{folder}/{number}" for folder in "ab" for number in range(500)}, []
    assert listed(keys, "", False, 10, taken) == ["a/", "b/"]
    assert len(taken) == 2
