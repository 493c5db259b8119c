"""A tree's plan is plain data, and making it changes nothing."""

import contextlib

from modfs.transfer.control import Pace
from modfs.transfer.model import Copy, MakeDirectory
from modfs.transfer.plan.tree import TreePlan
from modfs.transfer.settings import Settings
from tests.transfer.stages import transfer_of

OURS = {"new": b"1", "longer": b"22", "alike": b"3", "d/new": b"4"}
THEIRS = {"longer": b"2", "alike": b"x", "gone/extra": b"55"}


def test_a_mirrors_plan_names_each_copy_comparison_and_deletion(world):
    source, target = world.tree("mem", OURS), world.tree("disk", THEIRS)
    transfer = transfer_of(world, source, target, compares=True, deletes=True)
    with contextlib.closing(
        TreePlan(world.fs.host, transfer, Settings(), None, Pace(), tells_skips=True)
    ) as plan:
        steps = [step for some in plan.steps() for step in some]
        assert list(plan.deletions.files()) == [("gone/extra", 2)]
    by_name = {step.path.removeprefix(transfer.target.prefix): step for step in steps}
    assert isinstance(by_name.pop("d/"), MakeDirectory)
    assert {
        name: (it.reason, bool(it.old)) for name, it in by_name.items() if type(it) is Copy
    } == {
        "new": ("new", False),
        "d/new": ("new", False),
        "longer": ("size differs", False),
        "alike": ("", True),
    }
    assert target.files() == THEIRS
