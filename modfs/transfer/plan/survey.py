"""What a scan has seen, for the stages that come after it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from modfs.storage.remove import Directories
from modfs.storage.spill import Spool
from modfs.transfer.plan.scan import Listing
from modfs.transfer.route import Transfer


class Survey:
    def __init__(self, transfer: Transfer) -> None:
        self._cut = len(transfer.root.path)
        self._policy = transfer.route.policy
        is_from_flat = transfer.route.source.is_flat
        self._keeps_names = self._policy.compares or (self._policy.moves and is_from_flat)
        self.file_count = self.name_count = 0
        self.is_bare = True
        """Whether the source holds nothing at all."""
        self.batches: Spool[list[str]] = Spool(chunk=20)
        """For a sync, and a move from a flat store, the names of the files."""
        self.directory_names: Spool[list[str]] = Spool(chunk=20)
        self.directories = Directories()
        """For a move, those that it will empty."""
        self.links: Spool[tuple[str, str]] = Spool()
        """For a move, the path and text of each link that was followed to a directory."""

    def close(self) -> None:
        for collection in (self.batches, self.directory_names, self.directories, self.links):
            collection.close()

    def add(self, listings: Sequence[Listing]) -> None:
        cut = self._cut
        self.file_count += sum(len(listing.files) for listing in listings)
        self.name_count += sum(len(it.files) + bool(it.own) for it in listings)
        self.is_bare &= not any(it.files or it.passed or it.directory for it in listings)
        if self._keeps_names and listings:
            self.batches.append([entry.path[cut:] for it in listings for entry in it.files])
            self.directory_names.append([it.directory for it in listings if it.own])
        for own in (it.own for it in listings if it.own and it.own.path and self._policy.moves):
            if own.link is None:
                self.directories.add(own.path)
            elif own.link:
                self.links.append((own.path[:-1], own.link))

    def names(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.batches)
