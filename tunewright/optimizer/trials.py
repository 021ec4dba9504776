"""Run candidates on rows, each pair once, and keep what they did."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dspy
import numpy as np

from tunewright.evaluation.rows import Row, score_row, scores_of
from tunewright.evaluation.workers import in_threads
from tunewright.metrics.calling import Scorer
from tunewright.models.adapter import recording
from tunewright.models.head import Head, Reading
from tunewright.optimizer.candidates import Candidate
from tunewright.optimizer.funds import Funds
from tunewright.report.progress import progress_bar


class OutOfBudgetError(Exception):
    """Ends the search. What has been run is kept."""


@dataclass(frozen=True)
class Outcome:
    """A scored row, and the reading of the program's last call if that ended in a closed output."""

    row: Row
    reading: Reading | None


@dataclass(frozen=True)
class Running:
    """`tuned` says that calls go through our adapter, and `states` that they also return the hidden state."""

    tuned: bool
    states: bool
    threads: int
    display_progress: bool


class Trials:
    """
    Attributes:
        programs: What runs for each candidate. Made on first use, unless put here before.
        stand_in: Heads for those programs. A readout takes one read of the model, where telling many labels apart
            takes several, so when only readouts matter a stand-in keeps the labels from being scored.
    """

    def __init__(
        self, student: dspy.Module, examples: Sequence[dspy.Example], scorer: Scorer, funds: Funds, running: Running
    ) -> None:
        self.student, self.examples, self.scorer, self.funds, self.running = student, examples, scorer, funds, running
        self.outcomes: defaultdict[Candidate, dict[int, Outcome]] = defaultdict(dict)
        self.programs: dict[Candidate, dspy.Module] = {}
        self.stand_in: dict[str, Head] = {}
        self._lowest = 0.0
        self._bar: Any = progress_bar("", 0, shown=False)

    def build(self, candidate: Candidate, heads: dict[str, Head]) -> dspy.Module:
        return candidate.apply(self.student, self.running.tuned, heads)

    def stage(self, title: str, rows: int) -> None:
        self.close()
        self._bar = progress_bar(title, rows, self.running.display_progress and rows > 0)

    def close(self) -> None:
        self._bar.close()

    def missing(self, candidate: Candidate, rows: Iterable[int]) -> list[int]:
        return [row for row in rows if row not in self.outcomes[candidate] and row not in candidate.shown]

    def finished(self, candidate: Candidate, rows: Iterable[int]) -> list[Row]:
        return [self.outcomes[candidate][row].row for row in rows]

    def scores(self, candidate: Candidate, rows: Iterable[int]) -> np.ndarray:
        """A failed row gets the lowest score of any candidate, or failing could pay under a negative metric."""
        return scores_of(self.finished(candidate, rows), self._lowest)

    def run(self, candidate: Candidate, rows: Iterable[int]) -> None:
        """One candidate at a time, so that its prefix stays in the cache."""
        if candidate not in self.programs:
            self.programs[candidate] = self.build(candidate, self.stand_in)
            self.funds.spent += self.funds.once(candidate)
        program, meter, todo = self.programs[candidate], self.funds.meter, self.missing(candidate, rows)
        self.funds.spent += len(todo) * self.funds.per_row(candidate)

        def attempt(index: int) -> Outcome | None:
            if not meter.start_row():
                return None
            with recording(self.running.states) as record:
                row = score_row(program, self.scorer, self.examples[index])
            meter.finish_row(row.usage)
            last = row.trace[-1][0] if row.trace else None
            return Outcome(row, next((seen for caller, seen in reversed(record.readings) if caller is last), None))

        for position, outcome in in_threads(attempt, todo, self.running.threads, meter.out_of_time):
            if outcome:
                self.outcomes[candidate][todo[position]] = outcome
                self._lowest = min(self._lowest, outcome.row.score or 0.0)
                self._bar.update()
        if self.missing(candidate, todo):
            raise OutOfBudgetError
