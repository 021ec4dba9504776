"""Which tokens each sequence of the KV cache holds, and which sequence a new read should start from."""

from enum import IntEnum

import numpy as np

from tunewright.models.gguf.batch import Backend

# Waiting a step for another read to evaluate shared tokens pays only if there are enough of them.
_WORTH_WAITING = 16


class Use(IntEnum):
    """What a slot is kept for, from first evicted to never evicted."""

    FREE = 0
    SPENT = 1  # left by a finished request
    PREFIX = 2  # the instructions and demos of some program
    LIVE = 3  # a running request will continue from it
    BUSY = 4  # being evaluated


class PrefixCache:
    """Every slot that is not busy is only a cache entry: losing it costs time, never correctness."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._tokens = np.full((backend.slots, backend.size + 1), -1, dtype=np.int32)
        self._use = np.full(backend.slots, Use.FREE, dtype=np.int8)
        self._last_used = np.zeros(backend.slots, dtype=np.int64)
        self._clock = 0
        self.held = np.zeros(backend.slots, dtype=np.int64)
        self.owner: list[object] = [None] * backend.slots

    def claim(self, tokens: np.ndarray, reusable: int, owner: object, extend: bool = False) -> int | None:
        """A busy slot for `tokens` that already holds as many as it can of the first `reusable`.

        With `extend`, a slot of the same owner is continued rather than copied. `None` means: ask again after the
        next step, when a slot is free or shared tokens are ready.
        """
        differs = self._tokens[:, : reusable + 1] != np.append(tokens[:reusable], -2)
        planned = differs.argmax(axis=1)
        source, length = self._best_source(np.minimum(planned, self.held), owner)
        busy = self._use == Use.BUSY
        whole = self._tokens[np.arange(len(planned)), planned] == -1
        gain = (planned - length)[busy & (whole | self._backend.rewinds)].max(initial=0)
        if gain >= (1 if reusable == len(tokens) else _WORTH_WAITING) or busy.sum() >= len(busy) // 2:
            return None

        at_end = length > 0 and length == self.held[source] and not busy[source]
        continued = extend and self.owner[source] is owner
        if at_end and (continued or (length == len(tokens) and self._use[source] != Use.LIVE)):
            slot = source
        elif (vacant := self._vacate(keep=source if length else -1)) is None:
            return None
        else:
            slot = vacant
            if length:
                self._backend.fork(source, slot, length)
        self._tokens[slot, : len(tokens)] = tokens
        self.held[slot] = length
        self.mark(slot, Use.BUSY, owner)
        return slot

    def mark(self, slot: int, use: Use, owner: object = None) -> None:
        self._clock += 1
        self._use[slot], self._last_used[slot], self.owner[slot] = use, self._clock, owner
        if use == Use.PREFIX and (self._use == Use.PREFIX).sum() > len(self._use) // 3:
            self.drop(self._oldest(Use.PREFIX))

    def slots_of(self, owner: object) -> list[int]:
        return [slot for slot, holder in enumerate(self.owner) if holder is owner]

    def drop(self, slot: int) -> None:
        self._backend.drop(slot)
        self._tokens[slot] = -1
        self.held[slot] = 0
        self.mark(slot, Use.FREE)

    def evict(self) -> bool:
        """Free the least valuable slot that no running request needs, if there is one."""
        for use in (Use.SPENT, Use.PREFIX):
            if (self._use == use).any():
                self.drop(self._oldest(use))
                return True
        return False

    def _best_source(self, ready: np.ndarray, owner: object) -> tuple[int, int]:
        own = np.array([holder is owner for holder in self.owner])
        for slot in np.lexsort((self._use == Use.PREFIX, own, ready == self.held, ready))[::-1].tolist():
            length = int(ready[slot])
            if length == 0:
                break
            if (self._backend.rewinds or length == self.held[slot]) and self._backend.can_fork(slot, length):
                return slot, length
        return 0, 0

    def _vacate(self, keep: int) -> int | None:
        uses = [Use.FREE, Use.SPENT] if (self._use == Use.BUSY).any() else [Use.FREE, Use.SPENT, Use.LIVE, Use.PREFIX]
        for use in uses:
            slots = [slot for slot in np.flatnonzero(self._use == use).tolist() if slot != keep]
            if slots:
                # The oldest live slots belong to the requests that are nearest to finishing.
                slot: int = (max if use == Use.LIVE else min)(slots, key=self._last_used.__getitem__)
                if use != Use.FREE:
                    self.drop(slot)
                return slot
        return None

    def _oldest(self, use: Use) -> int:
        slots = np.flatnonzero(self._use == use)
        return int(slots[self._last_used[slots].argmin()])
