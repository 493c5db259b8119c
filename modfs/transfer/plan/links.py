"""What becomes of a symbolic link in a source."""

from __future__ import annotations

import errno

from modfs.plugin import Entry, os_error
from modfs.transfer.model import Place
from modfs.transfer.options import Links
from modfs.transfer.resolve.overlap import link_objection
from modfs.transfer.route import Transfer, place_of

_MOST_LINKS = 40  # As Linux. It ends a loop that the store cannot resolve for us.


class LinkRules:
    def __init__(self, choice: Links, transfer: Transfer) -> None:
        self._route = transfer.route
        self._source = transfer.route.source
        self._source_root, self._target_root = transfer.places
        self.skips = choice == "skip"
        self.keeps = choice == "keep" and "make_link" in transfer.route.target.native
        self._may_leave = choice == "follow"

    def objection(self, link: Entry, old: Entry) -> OSError | None:
        """Say why a link that stays a link must not replace `old`."""
        return link_objection(self._route, link, old, self._target_root)

    def referent_outside(self, link: Entry) -> Place | None:
        """Give what a link leads to, if that is there and is no part of the source."""
        if link.special:
            return None
        place = place_of(self._source, link.path)
        return None if self._source_root.holds(place) else place

    def follow(self, link: Entry, directory: str, crossed: tuple[Place, ...]) -> tuple[Place, ...]:
        """Raise unless a link in `directory` may be copied as what it leads to.

        `crossed` holds the directories of the links that led here. Give it with this one's added.
        """
        if link.special:
            reason = "The link leads to no file or directory; --links skip leaves links out"
            raise os_error(errno.ENOENT, reason)
        place = place_of(self._source, link.path)
        resolved = "locate" in self._source.native
        if not (self._may_leave or (resolved and self._source_root.holds(place))):
            reason = "The link leads out of the source; choose --links follow or --links skip"
            raise os_error(errno.EXDEV, reason)
        if link.is_dir:
            crossed = (*crossed, place_of(self._source, directory))
            if len(crossed) > _MOST_LINKS or any(map(place.holds, crossed)):
                reason = "The link leads back to a directory above it; --links skip leaves it out"
                raise os_error(errno.ELOOP, reason)
        if self._target_root.holds(place) or place.holds(self._target_root):
            raise os_error(errno.ELOOP, "The link leads into the destination; exclude it")
        return crossed
