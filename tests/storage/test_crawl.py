"""The walker gives each file once, enters only what it is told to, and hides no failure."""

import contextlib

import pytest

from modfs.storage import crawl
from tests.transfer.world import SAMPLE


def walk(world, tree, leaving_out=None, **options):
    top, files, errors = world.fs.host.locate(tree), [], {}
    with contextlib.closing(crawl.Crawl(top.mount, **options)) as walker:
        walker.enter(top.prefix)
        for found in filter(None, walker):
            if found.error is not None:
                errors[found.prefix.removeprefix(top.prefix)] = type(found.error)
            for entry in found.entries:
                if not entry.is_dir:
                    files.append(entry.path.removeprefix(top.prefix))
                elif entry.name != leaving_out:
                    walker.enter(entry.path)
    return sorted(files), errors


@pytest.mark.parametrize("kind", ["disk", "mem", "five"])
@pytest.mark.parametrize("options", [{}, {"deep": True}, {"threads": 4}], ids=str)
@pytest.mark.parametrize("batch", [1, 2, 500])
def test_each_file_comes_once(world, monkeypatch, kind, options, batch):
    monkeypatch.setattr(crawl, "BATCH", batch)
    assert walk(world, world.tree(kind, SAMPLE), **options) == (sorted(SAMPLE), {})


def test_a_directory_that_is_not_entered_is_not_listed(world):
    tree, calls = world.tree("disk", SAMPLE), world.watch()
    assert walk(world, tree, leaving_out="d") == (["a.txt", "empty"], {})
    assert calls.names("file").count("list_dir") == 1


def test_a_listing_that_breaks_off_is_an_error_and_the_rest_goes_on(world):
    def list_dir(plain, prefix):
        yield from plain(prefix)
        if prefix.endswith("/e/"):
            raise PermissionError

    tree = world.tree("disk", SAMPLE)
    world.layer("file", list_dir=list_dir)
    assert walk(world, tree) == (["a.txt", "d/b.bin", "empty"], {"d/e/": PermissionError})


def test_a_missing_directory_is_not_an_empty_one(world):
    assert walk(world, world.tree("disk")) == ([], {"": FileNotFoundError})
