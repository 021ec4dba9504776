"""Demos chosen for each input, by the likeness of their text."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from tunewright.models.layout import Layout


def text_vectorizer() -> Any:
    """TF-IDF on character n-grams, which needs no knowledge of the language's word breaks."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)


class Neighbours:
    """A store of demos, and how many of the nearest go into a prompt. It is never changed once made."""

    def __init__(self, demos: list[dict[str, Any]], count: int) -> None:
        self.demos = demos
        self.count = count
        self._index: tuple[Any, Any, np.ndarray] | None = None
        self._lock = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Neighbours":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Neighbours, (self.demos, self.count)

    def nearest(self, layout: Layout, inputs: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The nearest last. A demo with the very same input is left out, so a train row never sees its own answer."""
        with self._lock:
            if self._index is None:
                texts = [layout.question(demo) for demo in self.demos]
                vectorizer = text_vectorizer()
                self._index = vectorizer, vectorizer.fit_transform(texts).T.tocsr(), np.array(texts, dtype=object)
        vectorizer, vectors, stored = self._index
        text = layout.question(inputs)
        order = np.argsort(-(vectorizer.transform([text]) @ vectors).toarray()[0], kind="stable")
        return [self.demos[index] for index in order[stored[order] != text][: self.count][::-1]]
