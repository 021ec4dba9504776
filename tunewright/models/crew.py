"""Lets a local model wait a moment for threads that are about to call it.

Floating-point results depend slightly on which requests share a batch. If the model steps only when every worker of an
evaluation is waiting for it, the batches are full, and they are the same from one run to the next.
"""

import threading
from contextvars import ContextVar

_PATIENCE = 0.25  # seconds
_MISSES_ALLOWED = 3


class Crew:
    """A group of worker threads, each either busy in Python or waiting for a model."""

    def __init__(self, size: int) -> None:
        self.dismissed = False
        self._busy = size
        self._misses = 0
        self._changed = threading.Condition()

    def pause(self) -> None:
        """One worker starts to wait, or has left."""
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()

    def resume(self) -> None:
        """One worker is about to be woken."""
        with self._changed:
            self._busy += 1

    def gather(self) -> None:
        """Wait until no worker is busy. A crew that keeps doing slow work elsewhere is no longer waited for."""
        with self._changed:
            while self._busy > 0 and self._misses < _MISSES_ALLOWED and not self.dismissed:
                if not self._changed.wait(_PATIENCE):
                    self._misses += 1


current_crew: ContextVar[Crew | None] = ContextVar("tunewright_crew", default=None)
