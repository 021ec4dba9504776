"""How the train rows are divided, and how much work the search may do. Only arithmetic happens here."""

from dataclasses import dataclass

from tunewright.optimizer.candidates import Candidate

# In plain evaluations of the train rows. The promises are five and two; the rest is a margin for the estimates.
_PASSES, _PASSES_ON_LONG_TEXTS = 4.0, 1.75
_LONG_ROW = 120  # tokens
_FEWEST_FOR_A_CHECK = 30
_MOST_CHECK_ROWS = 200
_MOST_RACE_ROWS = 300
_ATTENTION_DOUBLES_AT = 2500  # tokens of cached prefix at which a row's own tokens cost twice as much


@dataclass(frozen=True)
class Rows:
    """Positions in the examples. Candidates race on `race`, take their demos from `pool`, and never see `check`."""

    race: range
    pool: range
    check: range

    @property
    def search(self) -> range:
        return range(self.pool.stop)


def check_size(train: int) -> int:
    return min(round(train / 5), _MOST_CHECK_ROWS) if train >= _FEWEST_FOR_A_CHECK else 0


def is_long(row_cost: float) -> bool:
    return row_cost > _LONG_ROW


def default_allowance(train: int, row_cost: float) -> float:
    return train * (_PASSES_ON_LONG_TEXTS if is_long(row_cost) else _PASSES)


def divide(search: int, total: int, labels: int, allowance: float) -> Rows:
    """The race gets up to three quarters of the search rows, and fewer if the allowance is tight."""
    pool = max(search // 4, min(search // 2, 2 * max(labels, 4)))
    check = total - search
    affordable = max(16, (allowance - search - 2 * check) / 3)
    race = int(min(search - pool, max(_MOST_RACE_ROWS, 6 * labels), affordable))
    return Rows(range(race), range(race, search), range(search, total))


@dataclass(frozen=True)
class Prices:
    """Estimates in rows of the plain program. They depend on no clock or cache, so a rerun makes the same choices."""

    row_cost: float
    caches_prefixes: bool

    def per_row(self, candidate: Candidate) -> float:
        paid = candidate.varying_tokens + (0 if self.caches_prefixes else candidate.fixed_tokens)
        return (1 + paid / self.row_cost) * (1 + candidate.tokens / _ATTENTION_DOUBLES_AT)

    def once(self, candidate: Candidate) -> float:
        return candidate.fixed_tokens / self.row_cost if self.caches_prefixes else 0.0
