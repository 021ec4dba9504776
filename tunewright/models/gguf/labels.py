"""Score a closed set of labels from logits.

The labels' tokens form a tree. The model is read only where the tree branches, so labels with different first tokens
cost one read, and a shared start is evaluated once. The result is the exact distribution of decoding constrained to
the labels.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tunewright.models.gguf.batch import Output
from tunewright.models.gguf.scheduler import Plan, Read

_END = -1


@dataclass
class _Branch:
    path: list[int]  # the tokens from the start of the label
    # For each way on: its next token (or _END), the labels that go that way, and the branch that parts them.
    ways: list[tuple[int, list[int], "_Branch | None"]] = field(default_factory=list)


class LabelTree:
    """`endings` are the tokens that mean a label is over, for one that is also the start of another."""

    def __init__(self, labels: Sequence[list[int]], endings: list[int]) -> None:
        self._labels = labels
        self._endings = endings
        self._root = self._grow(list(range(len(labels))), 0) or _Branch([])
        self.longest = max(map(len, labels))
        self.size = _cells(self._root, 0)

    def _grow(self, members: list[int], depth: int) -> _Branch | None:
        while len(members) > 1:
            groups = defaultdict(list)
            for member in members:
                tokens = self._labels[member]
                groups[tokens[depth] if depth < len(tokens) else _END].append(member)
            if len(groups) > 1:
                ways = [(token, group, self._grow(group, depth + 1)) for token, group in groups.items()]
                return _Branch(self._labels[members[0]][:depth], ways)
            if _END in groups:  # different labels that the vocabulary spells alike
                break
            depth += 1
        return None

    def first_read(self, context: list[int], states_from: int | None) -> Read:
        """The read at the answer position: where the labels first differ."""
        return Read(context + self._root.path, states_from)

    def score(self, context: list[int], first: Output) -> Plan[np.ndarray]:
        """Each label's log-probability, given the output of `first_read`."""
        scores = np.zeros(len(self._labels))
        level, outputs = [self._root], [first]
        while True:
            for branch, output in zip(level, outputs, strict=True):
                logits = np.array([self._logit(output.logits, token) for token, *_ in branch.ways], dtype=float)
                for (_, members, _), share in zip(branch.ways, logits - np.logaddexp.reduce(logits), strict=True):
                    scores[members] += share
            level = [child for branch in level for *_, child in branch.ways if child]
            if not level:
                return np.asarray(scores - np.logaddexp.reduce(scores))
            outputs = yield [Read(context + branch.path) for branch in level]

    def _logit(self, logits: np.ndarray, token: int) -> float:
        return float(np.logaddexp.reduce(logits[self._endings]) if token == _END else logits[token])


def _cells(branch: _Branch, parent_depth: int) -> int:
    depth = len(branch.path)
    return depth - parent_depth + sum(_cells(child, depth) for *_, child in branch.ways if child)
