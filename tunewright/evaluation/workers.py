"""Threads that work through a list, and stop at once when asked to."""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dspy

from tunewright.errors import InputError
from tunewright.models.crew import Crew, current_crew
from tunewright.models.lm import local_engine

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS_FOR_A_LOCAL_MODEL = 32  # they only wait, and enough of them fill a batch with short rows


def default_threads(program: Any) -> int:
    predictors = program.predictors() if isinstance(program, dspy.Module) else []
    models = [predictor.lm or dspy.settings.lm for predictor in predictors] or [dspy.settings.lm]
    return _THREADS_FOR_A_LOCAL_MODEL if all(map(local_engine, models)) else int(dspy.settings.num_threads)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, cancelled: Callable[[], bool] = bool
) -> Iterator[tuple[int, Result]]:
    """Yield each item's position and result as it finishes, with DSPy's settings carried into the threads.

    On Ctrl-C, an error, or `cancelled()`, unfinished items are abandoned rather than waited for.
    """
    if threads < 1:
        raise InputError(f"num_threads is {threads}. Set it to 1 or more.")
    size = min(threads, len(items))
    crew, positions = Crew(size), iter(range(len(items)))
    finished: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()

    def serve() -> None:
        current_crew.set(crew)
        for position in positions:
            if crew.dismissed:
                break
            try:
                finished.put((position, work(items[position]), None))
            except BaseException as error:  # raised again in the calling thread
                finished.put((position, None, error))
                break
        crew.pause()

    try:
        for _ in range(size):
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
        left = len(items)
        while left and not cancelled():
            try:
                position, result, error = finished.get(timeout=0.2)
            except queue.Empty:
                continue
            if error:
                raise error
            left -= 1
            yield position, result
    finally:
        crew.dismissed = True
