"""What a label task scores with no language model at all."""

from collections.abc import Sequence

import dspy
import numpy as np

from tunewright.models.neighbours import text_vectorizer
from tunewright.optimizer.fitting import folds

_MOST_ROWS = 2000
_MOST_CHARACTERS = 3000


def yardsticks(examples: Sequence[dspy.Example], labels: Sequence[int]) -> dict[str, np.ndarray]:
    """Whether each row is labelled rightly, by cross-validation."""
    from sklearn.svm import LinearSVC

    truth = np.array(labels[:_MOST_ROWS])
    texts = [f"text {' '.join(map(str, row.inputs().values()))}"[:_MOST_CHARACTERS] for row in examples[:_MOST_ROWS]]
    words = text_vectorizer().fit_transform(texts)
    majority, learned = np.empty_like(truth), np.empty_like(truth)
    for fit, held in folds(truth):
        majority[held] = learned[held] = np.bincount(truth[fit]).argmax()
        if len(set(truth[fit])) > 1:
            learned[held] = LinearSVC(tol=0.1, random_state=0).fit(words[fit], truth[fit]).predict(words[held])
    return {"majority class": majority == truth, "bag of words": learned == truth}
