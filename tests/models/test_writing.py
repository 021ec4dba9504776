"""Decoding JSON with a real vocabulary and scripted logits."""

import json

import numpy as np
import pytest
from dspy.lm15 import Config

from tunewright.models.gguf.batch import Output
from tunewright.models.gguf.sampling import Sampler
from tunewright.models.gguf.writing import Grammar, Writer


@pytest.mark.parametrize(("items", "empty"), [("string", '""'), ("array", "[]"), ("object", "{}")])
def test_a_list_is_closed_though_one_token_holds_an_item_and_its_comma(real_lm, items, empty):
    vocabulary = real_lm.local.model.vocabulary
    (favourite,) = vocabulary.continuation(f" {empty},")
    logits = np.zeros(vocabulary.size)
    logits[favourite] = 9
    grammar = Grammar(vocabulary, {"type": "array", "items": {"type": items}})
    begun = f"[{empty},"
    grammar.consume(vocabulary.continuation(begun))
    plan = Writer(vocabulary, Sampler(Config())).json([1], 3, grammar)
    next(plan)
    with pytest.raises(StopIteration) as end:
        while True:
            plan.send([Output(logits.copy())])
    assert end.value.value.cut_off
    assert len(json.loads(begun + end.value.value.text)) == 5
