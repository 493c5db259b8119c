"""On random trees and filters, a sync does what a simple model says, and what its dry run said."""

import contextlib

import pathspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import modfs

PATHS = st.lists(st.sampled_from(["a", "b", "a.x"]), min_size=1, max_size=3).map("/".join)
PATTERNS = st.lists(st.sampled_from(["a", "b/", "*.x", "/a/b", "a/*/b", "/b"]), max_size=2)


def above(name):
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def without_clashes(files):
    return {name: data for name, data in files.items() if not files.keys() & set(above(name))}


TREES = st.dictionaries(PATHS, st.sampled_from([b"1", b"2", b"33"]), max_size=7).map(
    without_clashes
)


def model(source, target, patterns, delete):
    """Give the target's files afterwards, or None if some name must fail."""
    excluded = pathspec.GitIgnoreSpec.from_lines(patterns).match_file
    directories = {directory for name in source for directory in above(name)}
    passed = {name for name in source if excluded(name)}
    passed |= {directory for directory in directories if excluded(f"{directory}/")}
    wanted = {name: data for name, data in source.items() if name not in passed}
    kept = {
        name: data
        for name, data in target.items()
        if not delete or excluded(name) or passed & {name, *above(name)}
    }
    result = {**kept, **wanted}
    return result if without_clashes(result) == result else None


@pytest.mark.parametrize("here", ["mem", "five"])
@pytest.mark.parametrize("there", ["mem", "five"])
@settings(max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(ours=TREES, theirs=TREES, patterns=PATTERNS, delete=st.booleans())
def test_a_sync_agrees_with_the_model(world, here, there, ours, theirs, patterns, delete):
    source, target = world.tree(here, {"": None, **ours}), world.tree(there, theirs)

    def sync(**more):
        events = []
        with contextlib.suppress(modfs.TransferError):
            options = {"exclude": patterns, "delete": delete, "allow_empty": True, **more}
            world.sync(source, target, on_event=events.append, **options)
        return sorted((event.action, event.target) for event in events)

    planned = sync(dry_run=True)
    assert target.files() == theirs
    assert sync() == planned
    found, expected = target.files(), model(ours, theirs, patterns, delete)
    failed = [uri for action, uri in planned if action == "fail"]
    assert source.files() == ours
    if failed:
        # Only what was in another name's way may have gone.
        for name in theirs.keys() - found.keys():
            assert delete
            assert any(name in above(it) or it in above(name) for it in ours)
        # A directory whose files are all excluded is the one thing that the model does not see.
        assert expected is None or all(uri.endswith("/") for uri in failed)
    else:
        assert found == expected
        assert {action for action, _ in sync()} <= {"skip"}
