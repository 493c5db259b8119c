"""What becomes of a symbolic link in a source."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from modfs.plugin import Entry, os_error
from modfs.transfer.options import Links
from modfs.transfer.route import is_native, place_of
from modfs.transfer.tasks import Place

if TYPE_CHECKING:
    from modfs.host.mount import Mount

_MOST_LINKS = 40  # As Linux. It ends a loop that the store cannot resolve for us.


class LinkRules:
    def __init__(self, policy: Links, source: Mount, target: Mount, roots: tuple[Place, Place]):
        self.skips = policy == "skip"
        self.keeps = policy == "keep" and is_native(target, "make_link")
        self._may_leave = policy == "follow"
        self._source = source
        self._source_root, self._target_root = roots

    def follow(self, link: Entry, directory: str, crossed: tuple[Place, ...]) -> tuple[Place, ...]:
        """Raise unless a link in `directory` may be copied as what it leads to.

        `crossed` holds the directories of the links that led here. Give it with this one's added.
        """
        if link.special:
            reason = "The link leads to no file or directory; --links skip leaves links out"
            raise os_error(errno.ENOENT, reason)
        place = place_of(self._source, link.path)
        resolved = is_native(self._source, "locate")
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
