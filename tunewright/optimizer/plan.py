"""How the train rows are divided. Only arithmetic happens here."""

import math
from dataclasses import dataclass

_FEWEST_FOR_A_CHECK = 30
_MOST_CHECK_ROWS = 200
_RACE_ROWS_AT_LEAST, _RACE_ROWS_AT_MOST = 16, 300
_ROWS_A_LABEL = 6  # fewer, and fits are too poor to rank candidates by
_FIRST_ROUND_AT_LEAST = 24


@dataclass(frozen=True)
class Rows:
    """Positions in the examples. Candidates race on `race`, take their demos from `pool`, and never see `check`."""

    race: range
    pool: range
    check: range
    first_round: int

    @property
    def search(self) -> range:
        return range(self.pool.stop)

    def least_race(self, candidates: int) -> int:
        """The rows that a halving race takes if its first round is no shorter than `first_round`."""
        return self.first_round * max(1, candidates * (1 + math.ceil(math.log2(candidates))) // 2)


def check_size(train: int) -> int:
    return min(round(train / 5), _MOST_CHECK_ROWS) if train >= _FEWEST_FOR_A_CHECK else 0


def divide(search: int, total: int, labels: int = 0, spare: float = math.inf) -> Rows:
    """The race gets up to three quarters of the search rows, and at most a third of the `spare` runs of a row."""
    pool = max(search // 4, min(search // 2, 2 * max(labels, 4)))
    wanted = max(_RACE_ROWS_AT_MOST, _ROWS_A_LABEL * labels)
    race = int(min(search - pool, wanted, max(_RACE_ROWS_AT_LEAST, spare / 3)))
    first_round = min(race, max(_FIRST_ROUND_AT_LEAST, _ROWS_A_LABEL * labels))
    return Rows(range(race), range(race, search), range(search, total), first_round)
