"""A large file's generator, driven by hand: each task is performed here, or answered falsely."""

import contextlib
import errno
from collections import deque

import pytest

from modfs.storage.verify import DamagedError
from modfs.transfer.control import Meter, Pace
from modfs.transfer.journal.database import Journal
from modfs.transfer.journal.runs import Runs
from modfs.transfer.journal.uploads import Uploads
from modfs.transfer.large import large_file
from modfs.transfer.model import Abort, Complete, Copy, Misread, SendPart
from modfs.transfer.work.perform import perform
from tests.transfer.stages import transfer_of
from tests.transfer.world import MIB, noise

DATA = noise(17 * MIB)


class Driver:
    def __init__(self, world):
        self.source, self.target = world.tree("mem", {"f": DATA}), world.tree("disk", {"f": b"old"})
        self.transfer = transfer_of(world, self.source / "f", self.target / "f")
        self.performed, self.most_under_way = [], 0

    def run(self, answer=lambda task: None, ahead=2):
        route, meter = self.transfer.route, Meter(Pace())
        copy = Copy(self.transfer.root, self.transfer.target.path, "requested", 1)
        with contextlib.closing(Journal()) as journal:
            steps = large_file(route, copy, Uploads(journal, Runs(), route.target), meter, ahead)
            waiting, result = deque(), None
            while True:
                try:
                    waiting += steps.send(result)
                except StopIteration as end:
                    return end.value
                self.most_under_way = max(self.most_under_way, len(waiting))
                self.performed.append(task := waiting.popleft())
                result = answer(task) or perform(route, [task], Meter(Pace()))[0]

    @property
    def parts_sent(self):
        return [task.part.number for task in self.performed if isinstance(task, SendPart)]


@pytest.fixture
def driver(world):
    return Driver(world)


@pytest.mark.parametrize("ahead", [1, 2])
def test_each_part_goes_once_and_only_so_many_at_a_time(driver, ahead):
    assert driver.run(ahead=ahead).size == len(DATA)
    assert driver.target.files() == {"f": DATA}
    assert len(driver.parts_sent) == len(set(driver.parts_sent)) > 2
    assert driver.most_under_way == ahead


def test_a_failed_part_aborts_the_upload_once_the_others_are_back(driver):
    def answer(task):
        is_first = isinstance(task, SendPart) and task.part.offset == 0
        return is_first and PermissionError(errno.EACCES, "No")

    with pytest.raises(PermissionError):
        driver.run(answer)
    assert [type(task) for task in driver.performed[-3:]] == [SendPart, SendPart, Abort]
    assert driver.target.files() == {"f": b"old"}


def test_only_a_misread_part_is_sent_again(driver):
    def answer(task):
        is_first = sum(isinstance(it, Complete) for it in driver.performed) == 1
        return isinstance(task, Complete) and is_first and Misread([task.sent[1].part])

    driver.run(answer)
    assert driver.parts_sent == [*sorted(set(driver.parts_sent)), driver.parts_sent[1]]
    assert driver.target.files() == {"f": DATA}


def test_a_part_that_is_always_misread_publishes_nothing(driver):
    with pytest.raises(DamagedError):
        driver.run(lambda task: isinstance(task, Complete) and Misread([task.sent[-1].part]))
    assert driver.target.files() == {"f": b"old"}
