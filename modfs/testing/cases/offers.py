"""What only some stores offer: metadata, stored versions, links and buckets."""

from __future__ import annotations

from modfs.errors import ConfigError, UnsupportedOperationError
from modfs.host import history
from modfs.plugin import Attributes
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import NotApplicableError, expect, expect_equal, expect_error
from modfs.testing.sandbox import Sandbox

cases = Group("offers")

HEADERS = {"content-type": "text/x-kit", "cache-control": "max-age=60"}
METADATA = {"owner": "kit"}


def _expect_labels(box: Sandbox, name: str) -> None:
    have = box.other_fs.stat(box.uri(name)).attributes or Attributes()
    expect_equal({n: v for n, v in have.headers if n in HEADERS}, HEADERS, f"headers of {name!r}")
    expect_equal(dict(have.metadata), METADATA, f"metadata of {name!r}")


@cases.case("accept_metadata", "write")
def headers_and_metadata_come_back_however_a_file_is_written(box: Sandbox) -> None:
    box.given({"plain": OLD})
    large = noise(box.mount.part_limits.preferred_size + 1)
    for name, data in (("small", NEW), ("large", large)):
        box.fs.write_bytes(box.uri(name), data, headers=HEADERS, metadata=METADATA)
    box.fs.copy(box.uri("plain"), box.uri("copy"), headers=HEADERS, metadata=METADATA)
    for name in ("small", "large", "copy"):
        _expect_labels(box, name)


@cases.case("write")
def a_header_that_would_be_dropped_is_refused(box: Sandbox) -> None:
    box.given({"file": OLD})
    with expect_error(UnsupportedOperationError, "a write with a header that no store keeps"):
        box.fs.write_bytes(box.uri("file"), NEW, headers={"connection": "close"})
    box.expect_tree({"file": OLD})


def _require_versions(box: Sandbox) -> None:
    if box.has("keeps_history") and not box.mount.filesystem.keeps_history():
        raise NotApplicableError("the store is not set to keep versions")


@cases.case("list_history", "write", "delete")
def history_is_newest_first_and_outlives_a_deletion(box: Sandbox) -> None:
    _require_versions(box)
    for name, data in (("file", OLD), ("file", NEW), ("file.2", b"other"), ("sub/file", b"deep")):
        box.fs.write_bytes(box.uri(name), data)
    box.fs.remove(box.uri("file"))
    found = box.fs.history(box.uri("file"))
    expect_equal([it.deleted for it in found], [True, False, False], "which versions are deletions")
    stored = [box.fs.read_bytes(it.path, version_id=it.version_id) for it in found[1:]]
    expect_equal(stored, [NEW, OLD], "the stored versions")
    list_history, prefix = box.mount.filesystem.list_history, box.path() + "/"
    paged = [it.path[len(prefix) :] for it in history.revisions(list_history, prefix, True, 2)]
    expect_equal(paged, ["file"] * 3 + ["file.2", "sub/file"], "the history, from page to page")


@cases.case("list_history", "write")
def a_reader_of_a_stored_version_stays_with_it(box: Sandbox) -> None:
    _require_versions(box)
    box.given({"file": OLD})
    (first,) = box.fs.history(box.uri("file"))
    with box.fs.open_random(box.uri("file"), version_id=first.version_id) as file:
        box.replace_from_outside("file", NEW)
        expect_equal(file.read_at(1, 4), OLD[1:5], "a range of the old version")
        expect_equal(file.version, first.version, "the version that the history tells")


@cases.case("open_revision", "write")
def an_unknown_version_is_never_the_newest(box: Sandbox) -> None:
    box.given({"file": OLD})
    with expect_error(FileNotFoundError, "reading a version that does not exist"):
        box.fs.read_bytes(box.uri("file"), version_id="1234567")


@cases.case("presign_read", "write")
def each_file_has_a_well_formed_link_of_its_own(box: Sandbox) -> None:
    box.given({"a b+c": OLD})
    try:
        link = box.fs.presign(box.uri("a b+c"), 60)
    except UnsupportedOperationError:
        raise NotApplicableError("these credentials cannot sign") from None
    expect(link.startswith(("http://", "https://")), "a link must be a web address")
    expect(" " not in link, "a link must quote the file's name")
    expect(link != box.fs.presign(box.uri("other"), 60), "two files must not share a link")


@cases.case("make_bucket", "write")
def a_bucket_in_use_is_listed_and_cannot_be_made_again(box: Sandbox) -> None:
    box.given({"file": OLD})
    bucket = f"{box.mount.scheme}://{box.mount.authority}"
    try:
        if box.has("list_buckets"):
            names = box.fs.listdir(f"{box.mount.scheme}://")
            expect(box.mount.authority in names, "the list of buckets lacks the one in use")
    except (PermissionError, ConfigError):
        raise NotApplicableError("the credentials are for one bucket") from None
    # The kit may be pointed at real data, so the removal is left to a plugin's own tests.
    with expect_error((FileExistsError, PermissionError), "making a bucket that exists"):
        box.fs.make_bucket(bucket)
    box.expect_tree({"file": OLD})
