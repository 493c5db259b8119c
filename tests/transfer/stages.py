"""The engine's first stages, for the tests that drive a later one by hand."""

from modfs.transfer.control import Pace
from modfs.transfer.resolve import destinations
from modfs.transfer.resolve.routes import Command, resolve
from modfs.transfer.settings import Settings


def transfers_of(world, sources, target, **command):
    locate, settings, command = world.fs.host.locate, Settings(), Command(**command)
    sources, target = list(map(locate, sources)), locate(target)
    found = destinations.find_sources(
        sources, target, settings, Pace(), recursive=True, moves=command.moves
    )
    return resolve(destinations.pair_up(found, target), command, settings, "0" * 16)


def transfer_of(world, source, target, **command):
    (transfer,) = transfers_of(world, [source], target, **command)
    return transfer
