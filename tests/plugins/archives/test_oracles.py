"""Archives that tar and zip made of generated trees unpack as tar and unzip unpack them."""

import contextlib
import io
import os
import random
import stat
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib

import inflate64
import pytest

import modfs
from modfs_archives import tar
from tests.support.programs import require

NAMES = ["a", "b c", "é日本", ".x", "-", "q?#[1]", "b\\s", "long" * 30, "caf\udce9", "end.", "%2F"]


@pytest.fixture
def fs():
    with modfs.ModularFileSystem() as fs:
        yield fs


def run(program, *words, cwd):
    env = {**os.environ, "LC_ALL": "C.UTF-8"}
    subprocess.run([require(program), *words], cwd=cwd, env=env, check=True, capture_output=True)


def generate(top, seed, names=NAMES):
    dice, folders, files = random.Random(seed), [top], []
    top.mkdir()
    for number in range(40):
        path = dice.choice(folders) / f"{number % 3 or ''}{dice.choice(names)}"
        kind = dice.choice("fffddlhs") if files else "f"
        if os.path.lexists(path):
            continue
        if kind == "d":
            path.mkdir(dice.choice([0o755, 0o700]))
            folders.append(path)
        elif kind == "l":
            target = os.path.relpath(dice.choice(files + folders), path.parent)
            path.symlink_to(dice.choice([target, target, "nowhere", "/no/where"]))
        elif kind == "h":
            path.hardlink_to(dice.choice(files))
        else:
            with path.open("wb") as file:
                file.seek(300_000 * (kind == "s"))
                file.write(dice.randbytes(dice.choice([0, 1, 512, 70_000])))
            path.chmod(dice.choice([0o644, 0o755, 0o600]))
            files.append(path)
    for path in files + folders:
        os.utime(path, ns=(0, dice.randrange(10**18, 17 * 10**17)))


def described(top):
    found = {}
    for path in top.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            found[path.relative_to(top)] = os.readlink(path)
        else:
            content = path.is_file() and zlib.crc32(path.read_bytes())
            found[path.relative_to(top)] = (
                content,
                stat.filemode(status.st_mode),
                status.st_mtime_ns,
            )
    return found


@pytest.mark.parametrize(
    ("seed", "words"),
    list(
        enumerate(
            [
                "--format=gnu data",
                "--format=posix --gzip ./data",
                "--format=oldgnu --bzip2 data//",
                "--format=gnu --sparse --xz data/.",
                "--format=posix --sparse --zstd data",
                "--listed-incremental=state --lzma data",
                "--label=backup data data",
                "--transform=s,^,/./,S --absolute-names data",
            ]
        )
    ),
)
def test_a_tar_unpacks_as_with_gnu_tar(fs, tmp_path, seed, words):
    generate(tmp_path / "data", seed)
    run("tar", "-cf", "archive", *words.split(), cwd=tmp_path)
    (tmp_path / "theirs").mkdir()
    run("tar", "-xpf", "archive", "-C", "theirs", "--delay-directory-restore", cwd=tmp_path)
    fs.sync(f"tar://{tmp_path}/archive", tmp_path / "ours")
    assert described(tmp_path / "ours") == described(tmp_path / "theirs") != {}


@pytest.mark.parametrize(
    ("seed", "words"), list(enumerate(["-9", "-0", "-Z bzip2", "-X", "-fz", "-fd"]))
)
def test_a_zip_unpacks_as_with_unzip(fs, tmp_path, seed, words):
    generate(tmp_path / "data", seed, [name for name in NAMES if "\udce9" not in name])
    run("zip", "-ry", *words.split(), "archive.zip", "data", cwd=tmp_path)
    run("unzip", "archive.zip", "-d", "theirs", cwd=tmp_path)
    fs.sync(f"zip://{tmp_path}/archive.zip", tmp_path / "ours")
    assert described(tmp_path / "ours") == described(tmp_path / "theirs") != {}


def zip_of(path, name, stored, data, method=0, system=3, extra=b""):
    """Write the one member's name and stored bytes just as given."""
    common = struct.pack("<5H3I", 20, 0, method, 0, 33, zlib.crc32(data), len(stored), len(data))
    common += struct.pack("<2H", len(name), len(extra))
    local = b"PK\3\4" + common + name + extra + stored
    index = b"PK\1\2" + bytes([20, system]) + common + bytes(14) + name + extra
    path.write_bytes(
        local + index + struct.pack("<4s4x2H2I2x", b"PK\5\6", 1, 1, len(index), len(local))
    )
    return f"zip://{path}"


@pytest.mark.parametrize(
    ("name", "system", "extra", "expected"),
    [
        (b"d\\e\\f", 0, b"", "d/e/f"),
        (b"d\\f", 3, b"", "d\\f"),
        (b"./d//./f", 3, b"", "d/f"),
        (b"caf\x82", 0, b"", "café"),
        ("café".encode(), 0, b"", "café"),
        (b"?", 0, struct.pack("<2HBI", 0x7075, 8, 1, zlib.crc32(b"?")) + "日".encode(), "日"),
    ],
)
def test_a_zip_s_names_are_read_as_their_system_meant(fs, tmp_path, name, system, extra, expected):
    uri = zip_of(tmp_path / "a.zip", name, b"x", b"x", system=system, extra=extra)
    files = [entry.path for entry in fs.scandir(uri, recursive=True) if not entry.is_dir]
    assert files == [f"{uri}/{expected}"]


def test_the_methods_of_windows_and_of_newer_tools_unpack(fs, tmp_path):
    data = random.Random(0).randbytes(40_000) * 20
    deflater = inflate64.Deflater()
    packed = {9: deflater.deflate(data) + deflater.flush(), 93: tar.zstd().compress(data)}
    for method, stored in packed.items():
        assert (
            fs.read_bytes(zip_of(tmp_path / f"{method}", b"a", stored, data, method) + "/a") == data
        )


def test_a_compression_that_is_lacking_is_named(fs, tmp_path):
    with pytest.raises(OSError, match="PPMd"):
        fs.read_bytes(zip_of(tmp_path / "a.zip", b"a", b"?", b"a", 98) + "/a")
    (tmp_path / "a.tar.lz4").write_bytes(b"\x04\x22\x4d\x18" + bytes(20))
    with pytest.raises(OSError, match="lz4"):
        fs.listdir(f"tar://{tmp_path}/a.tar.lz4")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_takes_bounded_memory(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a", bytes(40 * 2**20) + b"end")
    fs = modfs.ModularFileSystem({"zip": {"fo": str(tmp_path / "a.zip")}})
    backend = fs.host.locate("zip:///a").mount.backend
    tracemalloc.start()
    try:
        assert backend.read_at(backend.open_reader("a"), 40 * 2**20, 3) == b"end"
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def tar_of(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return f"tar://{path}"


@pytest.mark.parametrize(("allowance", "most"), [(tar.KEPT_WHILE_INDEXING, 1), (0, 3)])
def test_a_compressed_tar_is_not_unpacked_again_for_each_member(
    fs, tmp_path, monkeypatch, allowance, most
):
    dice, passes, pieces = random.Random(0), [], tar._pieces
    files = {f"d{dice.randrange(9)}/{number}": dice.randbytes(20_000) for number in range(200)}
    monkeypatch.setattr(tar, "KEPT_WHILE_INDEXING", allowance)
    monkeypatch.setattr(tar, "_pieces", lambda *given: passes.append(1) or pieces(*given))
    fs.sync(tar_of(tmp_path / "a.tgz", files), tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files
    assert 1 <= len(passes) <= most


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zip"])
def test_damage_anywhere_fails_or_changes_no_content(fs, tmp_path, kind):
    dice, path = random.Random(0), tmp_path / "archive"
    files = {f"f{number}": dice.randbytes(30) for number in range(4)}
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    uri = f"zip://{path}" if kind == "zip" else tar_of(path, files, f"w:{kind}")
    sound = path.read_bytes()
    assert fs.read_bytes(f"{uri}/f0") == files["f0"]
    for at in range(len(sound)):
        flipped = bytes([sound[at] ^ 1 << dice.randrange(8)])
        for content in (sound[:at], sound[:at] + flipped + sound[at + 1 :]):
            path.write_bytes(content)
            fs.flush_caches()
            with contextlib.suppress(OSError):
                assert {name: fs.read_bytes(f"{uri}/{name}") for name in fs.listdir(uri)} == files


@pytest.mark.parametrize("zeroed", [512, 4096])
@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_zeroed_header_is_not_the_end_of_a_tar(fs, tmp_path, zeroed, index):
    uri = tar_of(tmp_path / "a.tar", dict.fromkeys("abc", b"x" * 8192), "w|")
    with open(tmp_path / "a.tar", "r+b") as file:
        file.seek(file.read().index(b"abc"[index : index + 1] + bytes(99) + b"0000644"))
        file.write(bytes(zeroed))
    with pytest.raises(OSError, match="damaged"):
        fs.listdir(uri)


def test_a_member_that_has_no_place_fails_by_name_and_the_rest_unpack(fs, tmp_path):
    uri = tar_of(tmp_path / "a.tgz", {"a": b"a", "a/b": b"b", "c": b"c"})
    with pytest.raises(modfs.TransferError, match="a/b lies below"):
        fs.sync(uri, tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "c"]
