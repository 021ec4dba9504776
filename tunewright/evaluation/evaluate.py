"""`tw.Evaluate`: score a program on a dev set, in threads."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import dspy
from dspy.utils.callback import with_callbacks

from tunewright.data.identity import fingerprint, input_key, input_names
from tunewright.errors import DataError, EvaluationError
from tunewright.evaluation.export import write_csv, write_json
from tunewright.evaluation.labels import label_target
from tunewright.evaluation.rows import Program, Row, raise_if_all_failed, score_row
from tunewright.evaluation.run import Run, brief
from tunewright.evaluation.workers import default_threads, in_threads
from tunewright.metrics.calling import Metric, Scorer
from tunewright.report.blocks import Table, as_text
from tunewright.report.progress import progress_bar

logger = logging.getLogger("tunewright")


class Evaluate(dspy.Evaluate):  # type: ignore[misc]
    """Takes `dspy.Evaluate`'s arguments and returns a `Run`.

    It differs where DSPy's defaults would bend a score: failed rows are kept apart from wrong answers, there is no
    limit on them unless `max_errors` is set, and no row is run twice (`timeout` and `straggler_limit` do nothing).
    """

    def __init__(
        self,
        devset: Sequence[dspy.Example],
        metric: Metric | None = None,
        *,
        failure_score: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(devset=devset, metric=metric, failure_score=failure_score, **options)
        if unknown := [name for name in options if not hasattr(self, name)]:
            raise TypeError(f"Evaluate has no option {unknown[0]!r}. See dspy.Evaluate for the options.")

    @with_callbacks  # type: ignore[untyped-decorator]
    def __call__(
        self,
        program: Program,
        metric: Metric | None = None,
        devset: Sequence[dspy.Example] | None = None,
        num_threads: int | None = None,
        display_progress: bool | None = None,
        display_table: bool | int | None = None,
        callback_metadata: dict[str, Any] | None = None,
        save_as_csv: str | None = None,
        save_as_json: str | None = None,
    ) -> Run:
        examples = list(self.devset if devset is None else devset)
        if not examples:
            raise DataError("The dev set is empty. Give it at least one example.")
        seen, started = _trained_on(program, examples), time.perf_counter()
        rows = self._score(
            partial(score_row, program, Scorer(self.metric if metric is None else metric)),
            examples,
            next(n for n in (num_threads, self.num_threads, default_threads(program)) if n is not None),
            self.display_progress if display_progress is None else display_progress,
        )
        raise_if_all_failed(rows)
        _raise_if_labels_are_foreign(rows)
        run = Run(rows, seen, time.perf_counter() - started, self.failure_score)
        if run.failures:
            first = run.failures[0]
            logger.warning(
                "%d of %d rows failed. The first %s error: %s", len(run.failures), len(rows), first.kind, first.message
            )
        if run.seen:
            logger.warning("%s", run.caveats()[0])
        if table := self.display_table if display_table is None else display_table:
            _show_rows(run, None if table is True else table)
        if path := save_as_csv or self.save_as_csv:
            write_csv(run.records(), path)
        if path := save_as_json or self.save_as_json:
            write_json(run.records(), path)
        return run

    def _score(self, work: "partial[Row]", examples: list[dspy.Example], threads: int, shown: bool) -> list[Row]:
        rows: dict[int, Row] = {}
        failures = []
        with progress_bar("Scoring", len(examples), shown) as bar:
            for position, row in in_threads(work, examples, threads):
                rows[position] = row
                bar.update()
                if row.failure is None:
                    continue
                failures.append(row.failure)
                if self.provide_traceback:
                    logger.error("Row %d failed", position, exc_info=row.failure.error)
                if self.max_errors is not None and len(failures) >= self.max_errors:
                    first = failures[0]
                    raise EvaluationError(
                        f"Stopped at max_errors={self.max_errors}. The first {first.kind} error: {first.message}"
                    ) from first.error
        return [rows[position] for position in range(len(examples))]


def _trained_on(program: Program, examples: list[dspy.Example]) -> list[bool]:
    """Which examples our optimizer learned from, or any optimizer made into demos."""
    names = input_names(examples[0])
    keys: set[str] = set()
    for _, module in program.named_sub_modules() if isinstance(program, dspy.Module) else []:
        keys.update(getattr(module, "trained_on", ()))
        demos = module.demos if isinstance(module, dspy.Predict) else []
        keys.update(fingerprint(demo, names) for demo in demos if all(name in demo for name in names))
    return [bool(keys) and input_key(example) in keys for example in examples]


def _raise_if_labels_are_foreign(rows: list[Row]) -> None:
    """A score of 0 because the data says `pos` and the program `positive` would be a wrong result."""
    if any(row.score for row in rows) or (target := label_target(rows)) is None:
        return
    if not any(target.true_label(row.example) for row in rows):
        raise target.unknown_label(rows[0].example)


def _show_rows(run: Run, limit: int | None) -> None:
    lines = [
        [
            brief(row.example.inputs(), 50),
            brief(row.example.labels(), 24),
            brief(row.prediction, 24),
            f"{row.failure.kind} error" if row.failure else f"{row.score:g}",
        ]
        for row in run.rows[:limit]
    ]
    print(as_text([Table(f"{len(lines)} of {len(run.rows)} rows", ["Input", "Expected", "Predicted", "Score"], lines)]))
