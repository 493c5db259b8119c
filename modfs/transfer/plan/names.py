"""Which of the source's names the target can hold, each alone and all together."""

from __future__ import annotations

import errno

from modfs.plugin import os_error
from modfs.storage.spill import SpillMap
from modfs.toolkit.paths import folded
from modfs.transfer.plan.index import TargetIndex


class Names:
    def __init__(self, index: TargetIndex, *, is_from_flat: bool) -> None:
        self._index = index
        self._claims: SpillMap[tuple[str, ...]] = SpillMap()
        self.may_clash = index.may_fold or (
            is_from_flat and (not index.is_flat or index.hides_below_files())
        )
        self.can_ask = False
        """Whether the names that were claimed so far have been written."""

    def close(self) -> None:
        self._claims.close()

    def objection(self, name: str, last: str) -> Exception | None:
        """Say why the target cannot take a name whose directory it can."""
        if last == "..":
            return os_error(errno.EINVAL, "The name holds .., which could leave the destination")
        if not self._index.is_flat and (last in ("", ".") or "\0" in last):
            return os_error(errno.EINVAL, "The destination cannot hold this name")
        if rivals := self._rivals(name):
            bare = name.removesuffix("/")
            is_taken = bare in (it.removesuffix("/") for it in rivals)
            # Only one name can be asked about: the next answer would not wait for its write.
            if is_taken or (self.can_ask and (len(rivals) > 1 or self._index.opens(bare))):
                reason = f"The destination cannot hold both {name!r} and {rivals[0]!r}"
                return os_error(errno.EEXIST, reason)
        return None

    def must_wait(self, name: str) -> bool:
        """Say whether the target may take a name for another that is on its way."""
        return not self.can_ask and bool(self._rivals(name))

    def _rivals(self, name: str) -> tuple[str, ...]:
        if not self.may_clash or not (rivals := self._claims.get(self._claim_key(name))):
            return ()
        is_held_apart = self._index.may_fold and self._index.entries.get(name) is not None
        return () if is_held_apart else rivals

    def _claim_key(self, name: str) -> str:
        return (folded(name) if self._index.may_fold else name).removesuffix("/")

    def claim(self, name: str) -> None:
        if self.may_clash:
            key = self._claim_key(name)
            self._claims.put(key, (*(self._claims.get(key) or ()), name))

    def unclaim(self, name: str) -> None:
        if self.may_clash:
            key = self._claim_key(name)
            self._claims.put(key, tuple(it for it in self._claims.get(key) or () if it != name))
