"""The search: the plain program, a race of demo sets, a fit on all the rows, costlier challengers, and a check."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import dspy
import numpy as np

from tunewright.errors import ModelError
from tunewright.evaluation.comparison import Comparison, compare
from tunewright.evaluation.rows import raise_if_all_failed
from tunewright.evaluation.run import Run
from tunewright.models.head import Head
from tunewright.models.lm import as_lm, endpoint_of, local_engine, name_of
from tunewright.optimizer import plan
from tunewright.optimizer.assess import Assessment, Assessor
from tunewright.optimizer.budget import Budget
from tunewright.optimizer.candidates import Candidate
from tunewright.optimizer.options import DEFAULT_EMBEDDER, SearchOptions
from tunewright.optimizer.proposals import Proposals
from tunewright.optimizer.race import Race, pick
from tunewright.optimizer.sizes import Sizes
from tunewright.optimizer.task import MANY_LABELS, LabelTask, label_task, one_class
from tunewright.optimizer.trials import Trials
from tunewright.stats.paired import standard_error

logger = logging.getLogger("tunewright")

_PILOT_ROWS = 16
_PROBE_ROWS = 32
_FEWEST_RACE_ROWS = 24
_CANDIDATES, _CANDIDATES_WITH_A_BUDGET, _CANDIDATES_FOR_MANY_LABELS = 8, 32, 2
_MANY_ERRORS = 0.2
_INSTRUCTION_TOKENS = 1000


@dataclass(frozen=True)
class Problem:
    """`train` of the examples are train rows. The first `search` choose the winner, and the others check it."""

    student: dspy.Module
    teacher: dspy.Module | None
    search: int
    train: int
    tuned: bool
    options: SearchOptions
    seed: int


class Search:
    """`run` may be cut short at any point. `leader` is then the best candidate so far."""

    def __init__(self, problem: Problem, trials: Trials) -> None:
        self.problem, self.trials = problem, trials
        self.plain = Candidate("plain")
        self.lineage = [self.plain]  # each leader in turn
        self.task: LabelTask | None = None
        self.rows = plan.divide(problem.search, len(trials.examples), 0, np.inf)
        self.assessor = Assessor(trials, None, False, None)
        self.contenders = [self.plain]
        self.chosen: Assessment | None = None
        self.check: Comparison | None = None
        self._programs = {self.plain: self.plain.apply(problem.student, problem.tuned)}
        self._prices = plan.Prices(1, True)
        self._default_allowance = 0.0
        self._spent = 0.0
        self.stand_in: Head | None = None

    @property
    def leader(self) -> Candidate:
        return self.lineage[-1]

    def run(self) -> None:
        sizes = self._pilot()
        self.trials.stage("Plain program", len(self.trials.missing(self.plain, self.rows.race)))
        self._run(self.plain, self.rows.race)
        self._understand_metric()
        wanted = self.problem.options.demo_tokens
        plain_rows = [outcome.row for outcome in self.trials.outcomes[self.plain].values()]
        spare = sizes.demo_room(plain_rows, self.trials.examples, wanted + _INSTRUCTION_TOKENS)
        proposals = Proposals(self._programs[self.plain], self.trials, self.task, sizes, min(wanted, spare))
        if self._errors() > 0:
            self._probe(proposals)
            self._contest(
                list(itertools.islice(proposals.demo_sets(self.rows.pool, self.problem.seed), self._field_size()))
            )
        self._fit_leader()
        if self.problem.options.teacher is not None and self._errors() > 0:
            self._contest(list(proposals.rewritten(self.leader, as_lm(self.problem.options.teacher), spare)))
            self._fit_leader()
        costlier = self._errors() > (0 if self._has_budget() else _MANY_ERRORS)
        if costlier and self.problem.tuned and (nearest := proposals.nearest(self.leader, self.rows.search)):
            self._contest([nearest])
            self._fit_leader()
        self._check(self.choose())

    def choose(self, rows: Sequence[int] | None = None) -> Assessment | None:
        """The leader's best way of deciding, if it beats the plain program by more than its standard error."""
        if not self.trials.outcomes[self.leader]:
            return None
        best = self.assessor.best(self.leader, self.rows.search if rows is None else rows)
        own = {
            row: outcome.row
            for row, outcome in self.trials.outcomes[self.plain].items()
            if row in self.answered_plainly()
        }
        shared = [row for row in best.rows if row in own]
        gains = (
            best.scores[best.on(shared)] - Run([own[row] for row in shared], [False] * len(shared), 0).scores
            if shared
            else np.zeros(1)
        )
        self.chosen = best if gains.mean() > standard_error(gains) * 0.999 and gains.mean() > 0 else None
        return self.chosen

    def program(self, chosen: Assessment | None, rows: Sequence[int]) -> dspy.Module:
        """The chosen program, with its head fitted on `rows`."""
        head = self.assessor.head(chosen, rows) if chosen else None
        return self._with_head(chosen.candidate if chosen else self.plain, head)

    def _with_head(self, candidate: Candidate, head: Head | None) -> dspy.Module:
        heads = {self.task.predictor: head} if self.task and head else None
        return candidate.apply(self.problem.student, self.problem.tuned, heads)

    def answered_plainly(self) -> range:
        return self.rows.race if self.stand_in else self.rows.search

    def _pilot(self) -> Sizes:
        """A few plain rows show what kind of task this is and what a row costs."""
        program, pilot = self._programs[self.plain], self.rows.race[:_PILOT_ROWS]
        self.trials.stage("First rows", len(pilot))
        if self._has_budget():
            self._run(self.plain, pilot[:1])  # nothing is known yet of what many at once would cost
        self._run(self.plain, pilot)
        rows = [self.trials.outcomes[self.plain][index].row for index in pilot]
        raise_if_all_failed(rows)
        self.task = label_task(program, rows, self.trials.examples, self.trials.scorer)
        if self.task and len(set(self.task.truth[: self.problem.train])) == 1:
            raise one_class(self.task.labels[self.task.truth[0]])
        sizes, lm = Sizes(program, self.problem.tuned), program.predictors()[-1].lm or dspy.settings.lm
        row_cost = float(np.mean([sizes.row_cost(row) for row in rows if not row.failure]))
        billed_in_full = not (local_engine(lm) or endpoint_of(lm)) and self._has_budget()
        self._prices = plan.Prices(row_cost, caches_prefixes=not billed_in_full)
        self._default_allowance = plan.default_allowance(self.problem.train, row_cost)
        labels = len(self.task.labels) if self.task else 0
        to_fit = self.problem.search if self._can_fit() else 0
        allowance = self._spent + self._left() + self.problem.search - to_fit
        self.rows = plan.divide(self.problem.search, len(self.trials.examples), labels, allowance)
        self._understand_metric()
        return sizes

    def _understand_metric(self) -> None:
        task, outcomes = self.task, self.trials.outcomes[self.plain]
        exact = task is not None and all(
            outcome.row.failure or outcome.row.score == (task.predicted(outcome.row) == task.truth[row])
            for row, outcome in outcomes.items()
        )
        self.assessor = Assessor(self.trials, task, exact, self._embedder())
        if task and exact and len(task.labels) > MANY_LABELS and len(outcomes) >= 3 * len(task.labels):
            # Telling many labels apart takes several reads, where a readout takes one. If it is winning, other
            # candidates run with this head, only so that their labels go unscored.
            best = self.assessor.best(self.plain, self.rows.race)
            self.stand_in = self.assessor.head(best, self.rows.race) if best.kind == "readout" else None
            self._programs[self.plain] = self._with_head(self.plain, self.stand_in)

    def _embedder(self) -> str | None:
        name, lm = self.problem.options.embedder, self._programs[self.plain].predictors()[-1].lm or dspy.settings.lm
        if not (name and self.task and self.trials.states and local_engine(lm)):
            return None
        if name != "auto":
            return name
        if len(self.task.labels) <= MANY_LABELS or not name_of(lm).startswith("hf:"):
            return None
        from tunewright.models.gguf.embedder import open_embedder

        try:
            open_embedder(DEFAULT_EMBEDDER)
        except ModelError as error:
            logger.warning("Going on without an embedding model: %s", error)
            return None
        return DEFAULT_EMBEDDER

    def _probe(self, proposals: Proposals) -> None:
        """Run some of the pool, for traces to make demos of and errors to learn from."""
        options, threshold = self.problem.options, self.problem.options.threshold
        taught = self.problem.teacher is not None or options.teacher is not None
        if not (proposals.traces_help or taught) and (self.stand_in or plan.is_long(self._prices.row_cost)):
            return
        wanted = _PROBE_ROWS * (2 if proposals.traces_help else 1)
        rows = self.rows.pool[: int(np.clip((self._left() - self._reserve(self.plain)) / 4, 0, wanted))]
        self.trials.stage("Collecting demos", len(rows) * (1 + (taught and proposals.traces_help)))
        self._run(self.plain, rows)
        proposals.learn_from(self.plain, self._programs[self.plain], rows, threshold)
        if taught and proposals.traces_help:
            runner, teacher = Candidate("teacher"), (self.problem.teacher or self.problem.student).deepcopy()
            if options.teacher is not None:
                teacher.set_lm(as_lm(options.teacher))
            self._programs[runner] = teacher
            self._run(runner, rows)
            proposals.learn_from(runner, teacher, rows, threshold)

    def _field_size(self) -> int:
        if self._has_budget():
            return _CANDIDATES_WITH_A_BUDGET
        return _CANDIDATES_FOR_MANY_LABELS if self.stand_in else _CANDIDATES

    def _contest(self, field: list[Candidate]) -> None:
        """Race the candidates that can be afforded, and then set the winner against the leader."""
        race_rows = self.rows.race
        fewest = min(
            len(race_rows), max(_FEWEST_RACE_ROWS, 4 * len(self.task.labels) if self.stand_in and self.task else 0)
        )
        while field:
            price = max(map(self._prices.per_row, field))
            funds = self._left() - max(map(self._reserve, field)) - sum(map(self._prices.once, field))
            allowance = int(funds / price)
            if allowance >= fewest * len(field) * (1 + np.ceil(np.log2(len(field)))) / 2 and allowance >= fewest:
                break
            field = field[:-1]
        if not field:
            return
        self.contenders += field
        # Past a quarter of the full grid, more rows hardly change the pick.
        grid_share = max(len(field) * len(race_rows) // 4, int(fewest * len(field) * (1 + np.log2(len(field))) / 2))
        race = Race([candidate.tokens for candidate in field], len(race_rows), min(allowance, grid_share))
        self.trials.stage(
            f"Racing {len(field)} prompt{'s' * (len(field) > 1)}", min(allowance, grid_share + len(race_rows))
        )
        while rows := race.next_round():
            for index in race.alive:
                self._run(field[index], race_rows[:rows])
            race.tell({index: self.assessor.best(field[index], race_rows[:rows]).signal for index in race.alive})
        winner = field[race.leader]
        affordable = len(self.trials.outcomes[winner]) + int((self._left() - self._reserve(winner)) / price)
        for rows in sorted(
            {max(fewest, len(self.trials.outcomes[winner])), int(np.clip(affordable, fewest, len(race_rows)))}
        ):
            self._run(winner, race_rows[:rows])
            ahead, clearly_behind = self._against_leader(winner, race_rows[:rows])
            if clearly_behind:
                return
        if ahead:
            self.lineage.append(winner)

    def _against_leader(self, challenger: Candidate, rows: Sequence[int]) -> tuple[bool, bool]:
        """Whether the challenger is ahead, and whether it is too far behind to run further."""
        # A head gains from more rows. The leader's may use them only if the challenger could not afford the same.
        can_follow = self._reserve(challenger) <= self._left() and not challenger.neighbours
        leader = self.assessor.best(self.leader, rows if can_follow else self.rows.search)
        other = self.assessor.best(challenger, rows)
        shared = [row for row in other.rows if row in set(leader.rows)]
        signals = {0: leader.signal[leader.on(shared)], 1: other.signal[other.on(shared)]}
        gap = signals[0] - signals[1]
        return pick(signals, [self.leader.tokens, challenger.tokens]) == 1, gap.mean() > standard_error(gap)

    def _fit_leader(self) -> None:
        if self._can_fit():
            funds = self._left() - self._check_cost(self.leader)
            rows = self.trials.missing(self.leader, self.rows.search)[
                : max(0, int(funds / self._prices.per_row(self.leader)))
            ]
            self.trials.stage("Fitting", len(rows))
            self._run(self.leader, rows)

    def _check(self, chosen: Assessment | None) -> None:
        """Set the chosen program against the plain one, on rows that had no say in choosing it."""
        if chosen is None or not self.rows.check:
            return
        self.trials.stage("Checking", 2 * len(self.rows.check))
        plain = replace(self.plain)
        self._programs[plain] = self._with_head(plain, None)
        self._programs[chosen.candidate] = self.program(chosen, self.rows.search)
        runs = []
        for candidate in (plain, chosen.candidate):
            self._run(candidate, self.rows.check)
            runs.append(
                Run(
                    [self.trials.outcomes[candidate][row].row for row in self.rows.check],
                    [False] * len(self.rows.check),
                    0,
                )
            )
        self.check = compare(runs[0], runs[1])
        if self.check.verdict == "worse":
            self.chosen = None

    def _run(self, candidate: Candidate, rows: Sequence[int]) -> None:
        if candidate not in self._programs:
            self._programs[candidate] = self._with_head(candidate, self.stand_in)
            self._spent += self._prices.once(candidate)
        self._spent += len(self.trials.missing(candidate, rows)) * self._prices.per_row(candidate)
        self.trials.run(candidate, self._programs[candidate], rows)

    def _errors(self) -> float:
        scores = self.assessor.best(self.leader, self.rows.search).scores
        return 1 - float(scores.mean()) / max(1.0, float(scores.max()))

    def _can_fit(self) -> bool:
        return self.task is not None and any(outcome.reading for outcome in self.trials.outcomes[self.plain].values())

    def _has_budget(self) -> bool:
        budget, usage = self.trials.meter.budget, self.trials.meter.usage
        return replace(budget, dollars=None) != Budget() or bool(budget.dollars and (usage.dollars or not usage.tokens))

    def _left(self) -> float:
        """In rows of the plain program."""
        meter = self.trials.meter
        if not self._has_budget() or not (share := meter.share_spent()):
            return self._default_allowance - self._spent
        return max(0.0, 0.9 - share) / share * self._spent

    def _check_cost(self, candidate: Candidate) -> float:
        return len(self.rows.check) * (1 + self._prices.per_row(candidate))

    def _reserve(self, candidate: Candidate) -> float:
        """What is needed after a contest that this candidate wins."""
        fitting = (
            len(self.trials.missing(candidate, self.rows.pool)) if self._can_fit() and not candidate.neighbours else 0
        )
        return self._check_cost(candidate) + fitting * self._prices.per_row(candidate)
