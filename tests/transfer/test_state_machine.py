"""Random commands on random trees: nothing vanishes unasked, and success means an exact result.

`MACHINE_RUNS=2000 pytest tests/transfer/test_state_machine.py -s` runs it for long, and
`MACHINE_SEED` takes it elsewhere. The trees are looked at through `os` and boto3, never modfs.
"""

import collections
import contextlib
import hashlib
import itertools
import os
import secrets
import shutil
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import modfs
from modfs import transfer
from modfs.plugin import hookimpl

RUNS = int(os.environ.get("MACHINE_RUNS", "12"))
SEED = int(os.environ.get("MACHINE_SEED", "0"))
STORE = "/s3"
"""Stands before a key, so that files and objects have paths of one kind."""
NAMES = ["a/a", "a/b", "b/a", "c", "d"] * 4 + ["a", "b", "a/b/c", "c/a"]
"""The last few are a file where the others have a folder, or the other way round."""
VERBS = ["cp", "mv", "mv", "sync", "sync --delete", "sync --delete"]
DICE = st.randoms(use_true_random=True)


class Node(NamedTuple):
    kind: str
    content: str = ""
    """A file's MD5, or a link's text."""
    stamp: tuple = ()


def digest(data):
    return hashlib.md5(data).hexdigest()


def is_within(path, top):
    return f"{path}/".startswith(f"{top}/")


def above(path):
    return itertools.accumulate(path.split("/")[:-1], "{}/{}".format)


def in_store(path):
    return is_within(path, STORE)


def real(path):
    return path if in_store(path) else os.path.realpath(path)


def real_but_for_its_name(path):
    return f"{real(os.path.dirname(path))}/{os.path.basename(path)}"


class Ground:
    """Two folders and two prefixes, as their owner sees and changes them."""

    def __init__(self, folder, minio, bucket):
        self.folder, self.minio, self.bucket = str(folder), minio, bucket
        self.prefix = secrets.token_hex(4)
        self.disks = [f"{folder}/{name}" for name in "xy"]
        self.roots = [*self.disks, *(f"{STORE}/{self.prefix}/{name}" for name in "pq")]
        self.keys = set()
        self._serials = itertools.count()
        for disk in self.disks:
            os.makedirs(disk)

    def look(self):
        return {**self._look_at_disk(), **self._look_at_store()}

    def _look_at_disk(self):
        nodes = {}
        for parent, folders, files in os.walk(self.folder):
            for path in (f"{parent}/{name}" for name in folders + files):
                if os.path.islink(path):
                    nodes[path] = Node("link", os.readlink(path))
                elif os.path.isdir(path):
                    nodes[path] = Node("folder")
                else:
                    with open(path, "rb") as file:
                        facts = os.stat(path)
                        stamp = facts.st_ino, facts.st_mtime_ns, facts.st_mode
                        nodes[path] = Node("file", digest(file.read()), stamp)
        return nodes

    def _look_at_store(self):
        client, nodes = self.minio.client, {}
        listing = client.list_objects_v2(Bucket=self.bucket, Prefix=f"{self.prefix}/")
        objects = {it["Key"]: it for it in listing.get("Contents", ())}
        for key in self.keys - objects.keys():  # MinIO lists no `a/b` while it has `a`.
            if objects.keys() & above(key):
                with contextlib.suppress(client.exceptions.ClientError):
                    objects[key] = client.head_object(Bucket=self.bucket, Key=key)
        self.keys |= objects.keys()
        for key, it in objects.items():
            if key.endswith("/"):
                nodes.setdefault(f"{STORE}/{key[:-1]}", Node("folder"))
            else:
                stamp = (it["LastModified"].replace(microsecond=0),)
                nodes[f"{STORE}/{key}"] = Node("file", it["ETag"].strip('"'), stamp)
        return nodes

    def write(self, path):
        """Every content is unique, and most are of one size."""
        serial = next(self._serials)
        data = b"%5d" % serial + b"!" * (serial % 5 == 0)
        if in_store(path):
            self.keys.add(key := path.removeprefix(f"{STORE}/"))
            self.minio.put(self.bucket, key, data)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
        return digest(data)

    def stir(self, dice):
        path, other = (f"{dice.choice(it)}/{dice.choice(NAMES)}" for it in (self.roots, self.disks))
        what = dice.choice(["write"] * 5 + ["link"] * 3 + ["hard link", "folder", "mode"])
        if what != "write":
            path = f"{dice.choice(self.disks)}/{dice.choice(NAMES)}"
        if "link" in what and dice.random() < 0.5:  # To its own name in the other folder.
            ours, theirs = dice.sample(self.disks, 2)
            name = dice.choice(NAMES)
            path, other = f"{ours}/{name}", f"{theirs}/{name}"
        if not (in_store(path) or is_within(real(os.path.dirname(path)), self.folder)):
            return
        with contextlib.suppress(OSError, self.minio.client.exceptions.ClientError):
            if what == "write" and (in_store(path) or not os.path.islink(path)):
                self.write(path)
            elif what == "mode" and os.path.isfile(path) and not os.path.islink(path):
                os.chmod(path, dice.choice([0o600, 0o755]))
            elif what == "folder":
                os.makedirs(path)
            elif "link" in what:
                os.makedirs(parent := os.path.dirname(path), exist_ok=True)
                if what == "hard link":
                    os.link(real(other), path)
                else:
                    os.symlink(dice.choice([other, os.path.relpath(other, real(parent))]), path)

    def pick(self, dice, nodes, names=NAMES):
        root = dice.choice(self.roots + self.disks)
        there = sorted(path for path in nodes if is_within(path, root))
        return dice.choice(
            [root, root, dice.choice(there or [root]), f"{root}/{dice.choice(names)}"]
        )

    def spell(self, dice, path):
        if in_store(path):
            return f"{dice.choice(['s3', 'again'])}://{self.bucket}{path.removeprefix(STORE)}"
        return dice.choice(["", "", "alias://"]) + path


class Command:
    """What a command asks for, worked out before it runs."""

    def __init__(self, verb, source, target, is_into, before):
        self.verb, self.before = verb, before
        self.deletes = verb == "sync --delete"
        self.keeps_links = not in_store(target)
        is_link = os.path.islink(source)
        moves_a_link = verb == "mv" and is_link
        self.is_tree = self._is_folder(source) and not (moves_a_link and self.keeps_links)
        self.is_tree |= verb.startswith("sync")
        if not verb.startswith("sync") and (
            is_into or (not self.is_tree and self._is_folder(target))
        ):
            target, is_into = f"{target}/{os.path.basename(source)}", True
        follows = self.is_tree or (verb == "cp" and not is_into)
        self.target = real(target) if follows else real_but_for_its_name(target)
        self.source = real_but_for_its_name(source) if moves_a_link else real(source)
        start = self.source if self.keeps_links else real(source)
        self.wanted = dict(self._copies(start, self.target))
        """By path in the target: the source's path, and its node."""
        links = [it for it, node in self.wanted.values() if node.kind == "link"]
        self.referents = {link: real(link) for link in links}

    def _is_folder(self, path):
        if not in_store(path):
            return os.path.isdir(path)
        if path in self.before:
            return self.before[path].kind == "folder"
        return any(is_within(it, path) for it in self.before)

    def _copies(self, source, target, depth=0):
        for path, node in self.before.items():
            if path == source if not self.is_tree else is_within(path, source):
                copy = target + path.removeprefix(source)
                if node.kind != "link" or self.keeps_links:
                    if not (self.is_tree and copy == self.target and node.kind == "file"):
                        yield copy, (path, node)
                elif depth < 3 and real(path) != path:
                    yield from self._copies(real(path), copy, depth + 1)

    def is_hidden(self, path, top):
        """Say whether MinIO's listing of `top` left a key out, so that no sync could know of it."""
        covers = (it for it in above(path) if is_within(it, top))
        return any(it in self.before and self.before[it].kind == "file" for it in covers)

    def asks_to_lose(self, path, after):
        """Say whether the file or link that was at `path` may be gone or changed."""
        if is_within(path, self.source) and (self.is_tree or path == self.source):
            copy, was = after.get(self.target + path.removeprefix(self.source)), self.before[path]
            is_followed = was.kind == "link" and not self.keeps_links
            is_kept = is_followed or (copy is not None and copy[:2] == was[:2])
            return self.verb == "mv" and is_kept
        if path in self.wanted and self.wanted[path][1].kind != "folder":
            origin, node = self.wanted[path]
            is_replaced = path in after and after[path][:2] == node[:2]
            is_swapped = self.deletes and path not in after
            return (is_replaced or is_swapped) and self.referents.get(origin) != path
        is_needed = any(is_within(path, it) and it != self.target for it in self.referents.values())
        return self.deletes and is_within(path, self.target) and not is_needed

    def check_nothing_is_lost(self, after):
        for path, was in self.before.items():
            if was.kind != "folder" and (path not in after or after[path][:2] != was[:2]):
                assert self.asks_to_lose(path, after), f"{path} was lost"
        for path in after.keys() - self.before.keys():
            assert after[path].kind == "folder" or path in self.wanted, f"{path} is litter"

    def check_is_exact(self, after):
        for path, (origin, node) in self.wanted.items():
            if self.is_hidden(origin, self.source) and (self.verb != "mv" or node.kind == "folder"):
                continue
            if node.kind == "folder":
                assert any(is_within(it, path) for it in after), f"{path} was not made"
            else:
                assert path in after, f"{path} was not made"
                assert after[path][:2] == node[:2], f"{path} is wrong"
        for path, node in after.items():
            if self.verb == "mv" and self.wanted.get(self.target + path[len(self.source) :]):
                is_unseen = node.kind == "folder" and self.is_hidden(path, self.source)
                assert is_unseen or not is_within(path, self.source), f"{path} was not moved"
            if self.deletes and node.kind != "folder" and is_within(path, self.target):
                is_needed = any(is_within(path, it) for it in self.referents.values())
                is_spare = path not in self.wanted and path != self.target
                is_spare &= not self.is_hidden(path, self.target)
                assert is_needed or not is_spare, f"{path} was not deleted"


class Meddler:
    """A layer that does something before one call of a run."""

    countdown, action = -1, None

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        def wrap(operation):
            def call(*arguments):
                self.countdown -= 1
                if self.countdown == 0:
                    self.action()
                return operation(*arguments)

            return call

        # No store can tell what happens in the instant before a plain delete.
        return {name: it if "delete" in name else wrap(it) for name, it in table.items()}


class Machine(RuleBasedStateMachine):
    def __init__(self, ground, plain, meddled, meddler, tally):
        super().__init__()
        self.ground, self.plain, self.meddled = ground, plain, meddled
        self.meddler, self.tally = meddler, tally

    def teardown(self):
        shutil.rmtree(self.ground.folder)

    @initialize(dice=DICE)
    def fill(self, dice):
        for _ in range(12):
            self.ground.stir(dice)

    def _prepare(self, dice, verb, fs):
        ground = self.ground
        for _ in range(2):
            ground.stir(dice)
        before = ground.look()
        source, target = ground.pick(dice, before), ground.pick(dice, before, [*NAMES, *"efgh" * 3])
        if verb.startswith("sync") and dice.random() < 0.6:  # Or most would name a file.
            source, target = dice.sample(ground.roots, 2)
        elif source == target or not any(is_within(it, source) for it in before):
            source = ground.pick(dice, before)
        is_into = dice.random() < 0.2
        uris = ground.spell(dice, source), ground.spell(dice, target) + "/" * is_into
        command = Command(verb, source, target, is_into, before)
        ground.keys |= {it.removeprefix(f"{STORE}/") for it in command.wanted if in_store(it)}
        self.story = f"{verb} {uris[0]} {uris[1]}"
        self.story += "".join(f"\n  {path} {node[:2]}" for path, node in sorted(before.items()))

        def run(is_heard=True, **options):
            """Give how it ended, and what it said that it changed."""
            events, ending = [], "done"
            options["on_event"] = events.append if is_heard else None
            try:
                if verb == "cp":
                    transfer.copy(fs.host, *uris, recursive=True, **options)
                elif verb == "mv":
                    transfer.move(fs.host, *uris, **options)
                else:
                    fs.sync(*uris, delete=command.deletes, **options)
            except OSError as error:
                self.story += f"\n{error!r}"
                is_refusal = isinstance(error, modfs.TransferError) and not error.report.failed
                ending = "refused" if is_refusal else "failed"
            return ending, sorted((it.action, it.target) for it in events if it.action != "skip")

        # A link that was moved may lead out of the test's folder, where nothing is to be touched.
        is_ours = all(
            in_store(it) or is_within(real(it), f"{ground.folder}") for it in (source, target)
        )
        return command, run if is_ours else None

    @contextlib.contextmanager
    def _telling(self):
        try:
            yield
        except Exception:
            note(self.story.replace(self.ground.folder, ""))
            raise

    @rule(dice=DICE)
    def step(self, dice):
        """One rule, since Hypothesis would leave most of several out of each run."""
        dice.choice([self._transfer] * 6 + [self._edit_during_a_run] * 2 + [self._rm])(dice)

    def _transfer(self, dice):
        verb = dice.choice(VERBS)
        command, run = self._prepare(dice, verb, self.plain)
        if run is None:
            return
        with self._telling():
            _, planned = run(dry_run=True)
            assert self.ground.look() == command.before, "the dry run changed something"
            is_heard = dice.random() < 0.6  # Without a listener, unchanged folders are passed over.
            ending, made = run(is_heard)
            self.tally[f"{verb}: {ending}"] += 1
            after = self.ground.look()
            command.check_nothing_is_lost(after)
            if ending == "refused":
                assert after == command.before, "the refused run changed something"
            elif ending == "done":
                command.check_is_exact(after)
                if is_heard and verb != "mv":  # Only trying tells whether a tree can be renamed.
                    assert made == planned, "the dry run showed something else"
                tops = command.source, command.target
                hides = any(command.is_hidden(it, top) for it in command.before for top in tops)
                if verb.startswith("sync") and not hides:
                    assert run() == ("done", []), "a second sync found work"
                    self._repeat_after_a_change(dice, command, run)

    def _repeat_after_a_change(self, dice, earlier, run):
        """By now the journal vouches for all of both trees."""
        run(is_heard=False)
        for _ in range(3):
            self.ground.stir(dice)
        command = Command(earlier.verb, earlier.source, earlier.target, False, self.ground.look())
        self.story += (
            f"\nthen again, after a change: {command.before.items() - earlier.before.items()}"
        )
        ending, _ = run(is_heard=False)
        self.tally["repeated"] += 1
        command.check_nothing_is_lost(after := self.ground.look())
        if ending == "done":
            command.check_is_exact(after)

    def _edit_during_a_run(self, dice):
        verb = dice.choice(VERBS)
        command, run = self._prepare(dice, verb, self.meddled)
        files = [path for path, node in command.wanted.values() if node.kind == "file"]
        if run is None or not files:
            return
        victim, written = dice.choice(files) + dice.choice(["", "", "-new"]), []

        def edit():
            with contextlib.suppress(OSError):
                written.append(self.ground.write(victim))

        self.meddler.action, self.meddler.countdown = edit, dice.randint(1, 40)
        self.story += f"\n{victim} is written before call {self.meddler.countdown}"
        with self._telling():
            run(jobs=1)
            self.meddler.countdown = -1
            self.tally["edited during a run"] += bool(written)
            left = {node.content for node in self.ground.look().values()}
            assert left >= set(written), "the edit was lost"
            overwritten = command.before.get(victim, Node("")).content
            ours = {command.before[it].content for it in files if not is_within(it, command.target)}
            assert left >= ours - {overwritten}, "a source was lost"

    def _rm(self, dice):
        before = self.ground.look()
        path = self.ground.pick(dice, before)
        uri, top = self.ground.spell(dice, path), real_but_for_its_name(path)
        if not (in_store(top) or is_within(top, self.ground.folder)):
            return
        is_file = top in before and before[top].kind != "folder"
        is_done = False
        with contextlib.suppress(OSError):
            self.plain.remove(uri) if is_file else self.plain.rmtree(uri)
            is_done = True
        self.tally["rm"] += 1
        after = self.ground.look()
        doomed = {it for it in before if (it == top if is_file else is_within(it, top))}
        for it in before.keys() - doomed:
            assert after.get(it) == before[it], f"rm {uri} changed {it}"
        for it in doomed & after.keys() if is_done else ():
            is_a_marker_beside_it = is_file and after[it].kind == "folder"
            assert is_a_marker_beside_it, f"rm {uri} left {it} of {sorted(before)}"


@pytest.mark.timeout(0 if "MACHINE_RUNS" in os.environ else 180)
def test_no_content_vanishes_unasked_and_success_means_an_exact_result(tmp_path, minio):
    again = {**minio.options, "endpoint_url": minio.endpoint.replace("127.0.0.1", "localhost")}
    config = {"s3": minio.options, "again": {**again, "plugin": "s3"}, "alias": {"plugin": "file"}}
    bucket, tally, meddler = minio.new_bucket(), collections.Counter(), Meddler()

    def new_machine():
        # Deep enough that no relative link, wherever it is moved, leads out of `tmp_path`.
        folder = tmp_path.resolve() / "1/2/3/4/5/6/7/8" / secrets.token_hex(4)
        return Machine(Ground(folder, minio, bucket), plain, meddled, meddler, tally)

    with modfs.ModularFileSystem(config) as plain, modfs.ModularFileSystem(config) as meddled:
        meddled.add_hooks(meddler)
        limits = settings(
            max_examples=RUNS,
            stateful_step_count=12,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(SEED)(new_machine), settings=limits)
    print(tally.total(), dict(sorted(tally.items())))
    assert all(tally[f"{verb}: done"] for verb in ("cp", "mv", "sync", "sync --delete"))
