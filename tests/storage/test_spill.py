"""The collections behave as a dict and a list do, whichever part of them is on disk."""

import contextlib
import random

import pytest

from modfs.storage import spill

KEYS = [*"abcdefghij", "", "\udcff", "é", "a\0b"]


@pytest.mark.parametrize("seed", range(5))
def test_a_map_agrees_with_a_dict(monkeypatch, seed):
    monkeypatch.setattr(spill, "MOST_HELD", 3)
    dice, model = random.Random(seed), {}
    with contextlib.closing(spill.SpillMap()) as held:
        for value in range(300):
            keys = dice.sample(KEYS, 3)
            held.put(keys[0], value)
            model[keys[0]] = value
            assert held.get(keys[1]) == model.get(keys[1])
            assert held.get_many(keys) == [model.get(key) for key in keys]
            if dice.random() < 0.2:
                assert held.take_many(keys) == [model.pop(key, None) for key in keys]
        assert sorted(pair for batch in held.drain(2) for pair in batch) == sorted(model.items())
        assert held.get_many(KEYS) == [None] * len(KEYS)


def test_draining_a_map_takes_what_is_added_meanwhile(monkeypatch):
    monkeypatch.setattr(spill, "MOST_HELD", 3)
    with contextlib.closing(spill.SpillMap()) as held:
        held.put("", 0)
        taken = []
        for batch in held.drain(2):
            taken += [key for key, _ in batch]
            held.update((key + it, 0) for key, _ in batch for it in "abcd" if len(key) < 3)
    assert len(taken) == len(set(taken)) == 1 + 4 + 16 + 64


@pytest.mark.parametrize("seed", range(5))
def test_a_spool_agrees_with_a_list(seed):
    dice, model = random.Random(seed), []
    with contextlib.closing(spill.Spool(chunk=2)) as spool:
        for value in range(200):
            if model and dice.random() < 0.4:
                assert spool.pop() == model.pop()
            else:
                spool.append(value)
                model.append(value)
            assert (len(spool), list(spool)) == (len(model), model)
        assert list(spool.drain()) == model[::-1]
        assert not spool
