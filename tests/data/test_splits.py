import random
from collections import Counter

import pytest

import tunewright as tw
from tests.support.examples import example
from tunewright.data.identity import input_key
from tunewright.errors import DataError


@pytest.mark.parametrize("seed", range(30))
def test_splits_are_seeded_stratified_and_apart(seed):
    shuffler = random.Random(seed)
    sizes = {label: shuffler.randint(1, 80) for label in "abcd"}
    rows = [example(f"row {label}{number}", label) for label, size in sizes.items() for number in range(size)]
    repeats = [example(f" {row.text.upper()}", row.label) for row in shuffler.sample(rows, 5)]
    train, dev = tw.split(rows + repeats, dev=0.25, seed=seed)
    assert (train, dev) == tw.split(rows + repeats, dev=0.25, seed=seed) != tw.split(rows + repeats, dev=0.25, seed=99)
    assert not set(map(input_key, train)) & set(map(input_key, dev))
    assert set(map(input_key, train + dev)) == set(map(input_key, rows))
    counts = Counter(row.label for row in dev)
    assert all(abs(counts[label] - size / 4) <= 1.5 for label, size in sizes.items())
    assert {row.label for row in train} == set(sizes)


def test_sizes_are_exact_on_data_sorted_by_label():
    rows = [example(str(number), "neg" if number < 500 else "pos") for number in range(1000)]
    train, dev = tw.split(rows, train=400, dev=100)
    assert Counter(row.label for row in train) == {"neg": 200, "pos": 200}
    assert Counter(row.label for row in dev) == {"neg": 50, "pos": 50}
    with pytest.raises(DataError, match="1000 different rows"):
        tw.split(rows, train=950, dev=100)
