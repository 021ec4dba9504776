"""Run candidates on rows, each pair once, and keep what they did."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from tunewright.evaluation.rows import Row, score_row
from tunewright.evaluation.workers import in_threads
from tunewright.metrics.calling import Scorer
from tunewright.models.adapter import recording
from tunewright.models.head import Reading
from tunewright.optimizer.budget import Meter
from tunewright.optimizer.candidates import Candidate
from tunewright.report.progress import progress_bar


class OutOfBudgetError(Exception):
    """Ends the search. What has been run is kept."""


@dataclass(frozen=True)
class Outcome:
    """A scored row, and the reading of the program's last call if that ended in a closed output."""

    row: Row
    reading: Reading | None


@dataclass
class Trials:
    examples: Sequence[dspy.Example]
    scorer: Scorer
    meter: Meter
    threads: int
    states: bool
    display_progress: bool

    def __post_init__(self) -> None:
        self.outcomes: defaultdict[Candidate, dict[int, Outcome]] = defaultdict(dict)
        self._bar: Any = progress_bar("", 0, shown=False)

    def stage(self, title: str, rows: int) -> None:
        self.close()
        self._bar = progress_bar(title, rows, self.display_progress and rows > 0)

    def close(self) -> None:
        self._bar.close()

    def missing(self, candidate: Candidate, rows: Iterable[int]) -> list[int]:
        return [row for row in rows if row not in self.outcomes[candidate] and row not in candidate.shown]

    def run(self, candidate: Candidate, program: dspy.Module, rows: Iterable[int]) -> None:
        """One candidate at a time, so that its prefix stays in the cache."""

        def attempt(index: int) -> Outcome | None:
            if not self.meter.start_row():
                return None
            with recording(self.states) as record:
                row = score_row(program, self.scorer, self.examples[index])
            self.meter.finish_row(row.usage)
            last = row.trace[-1][0] if row.trace else None
            return Outcome(
                row, next((reading for caller, reading in reversed(record.readings) if caller is last), None)
            )

        todo = self.missing(candidate, rows)
        for position, outcome in in_threads(attempt, todo, self.threads, self.meter.out_of_time):
            if outcome:
                self.outcomes[candidate][todo[position]] = outcome
                self._bar.update()
        if self.missing(candidate, todo):
            raise OutOfBudgetError
