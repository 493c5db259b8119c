"""The kit passes sound plugins, and treats an author's fixture as the docs say."""

import errno
import zipfile

import pytest

from modfs.plugin import Backend, Entry, os_error
from modfs.testing import Conformance, Store
from modfs.testing.cases import CASES
from tests.testing import toys


class TestFiveMethodsWithNoGuarantee(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        return Store(toys.new_uri(), backend=toys.FiveMethods, page_size=20)


class TestAnObjectStoreWithFastPaths(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        return Store(toys.new_uri() + "/a folder[1]/", backend=toys.Rich)


class Archive(Backend):
    """Reads the archive as it was when the backend started."""

    api = (1, 0)

    def __init__(self, authority, file: str):
        with zipfile.ZipFile(file) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}

    def stat(self, path):
        return Entry(path, len(self.read(path, 0, None)))

    def read(self, path, offset, length):
        if path not in self.files:
            raise FileNotFoundError
        return self.files[path][offset:][:length]

    def list_tree(self, prefix):
        return [self.stat(path) for path in self.files if path.startswith(prefix)]


class TestAReadOnlyArchive(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        file = tmp_path_factory.mktemp("archive") / "files.zip"

        def seed(files):
            with zipfile.ZipFile(file, "w") as archive:
                for path, data in files.items():
                    archive.writestr(path, data)

        config = {"toy": {"file": file}}
        return Store("toy://a", backend=Archive, config=config, seed=seed, cannot_hold={"not-utf8"})


class NoNewlines(toys.FiveMethods):
    def write(self, path, source, options):
        if "\n" in path:
            raise os_error(errno.EINVAL)
        super().write(path, source, options)


class RefusesNewlinesTooLate(toys.FiveMethods):
    def write(self, path, source, options):
        super().write(path.partition("\n")[0], source, options)
        if "\n" in path:
            raise os_error(errno.EINVAL)


@pytest.fixture
def run_kit(pytester):
    def run(store, select, scope="module"):
        pytester.makepyfile(f"""
            import pytest
            from modfs.testing import Conformance, Store
            from tests.testing import toys
            from tests.testing.test_suite import NoNewlines, RefusesNewlinesTooLate

            @pytest.fixture(scope={scope!r}, params=[1, 2])
            def store():
                uri = toys.new_uri()
                yield {store}
                assert not toys.VOLUMES[uri.removeprefix("toy://")], "files were left behind"

            class TestIt(Conformance):
                pass
        """)
        options = ["--disable-plugin-autoload", "--assert=plain", "--tb=line", "-W", "error"]
        return pytester.runpytest(*options, "-k", f"native and {select}")

    return run


@pytest.mark.parametrize("scope", ["function", "module"])
def test_a_store_of_any_scope_is_emptied_before_its_fixture_ends(run_kit, scope):
    result = run_kit("Store(uri, backend=toys.Rich)", "what_is_written_is_read", scope)
    result.assert_outcomes(passed=6)


def test_a_refused_name_fails_until_it_is_stated(run_kit):
    result = run_kit("Store(uri, backend=NoNewlines)", "newline")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*add 'newline' to Store(cannot_hold=...)*"])


@pytest.mark.parametrize(
    ("backend", "outcome"),
    [("NoNewlines", "passed"), ("RefusesNewlinesTooLate", "failed"), ("toys.Rich", "failed")],
)
def test_a_stated_name_must_be_refused_with_nothing_changed(run_kit, backend, outcome):
    result = run_kit(f"Store(uri, backend={backend}, cannot_hold=['newline'])", "newline")
    result.assert_outcomes(**{outcome: 2})


@pytest.mark.parametrize(
    ("store", "advice"),
    [
        ("Store(uri, backend=toys.ReadOnly)", "*Store(seed=...)*"),
        ("uri", "*must give a modfs.testing.Store, not str*"),
    ],
)
def test_a_fixture_that_lacks_something_is_an_error_and_not_a_skip(run_kit, store, advice):
    result = run_kit(store, "stat_gives_the_size")
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines([advice])


@pytest.mark.parametrize(
    ("store", "outcomes"),
    [
        ("Store(uri, backend=toys.FiveMethods)", {"inapplicable": 2}),
        ("pytest.skip('no server')", {"skipped": 2}),
    ],
)
def test_a_case_that_does_not_apply_is_counted_apart_from_a_real_skip(run_kit, store, outcomes):
    counts = run_kit(store, "one_exclusive_racer_wins").parseoutcomes()
    del counts["deselected"]
    assert counts == outcomes


def test_a_misspelt_label_is_refused():
    with pytest.raises(ValueError, match=r"no label 'newlines'.*newline"):
        Store("toy://a", cannot_hold={"newlines"})


def test_a_store_does_not_show_its_configuration():
    assert "hunter2" not in repr(Store("toy://a", config={"toy": {"password": "hunter2"}}))


def test_case_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
