"""DSPy's `Choice`, `Score` and `Noul` outputs from logits, where DSPy would have the model write its probabilities."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import dspy
from dspy.adapters.decision import DecisionAdapter
from dspy.adapters.decision_state import DecisionState
from dspy.adapters.types.decision import Noul, Score

from tunewright.models.lm import local_engine

Values = dict[str, Any]


@dataclass(frozen=True)
class Decisions:
    """Stands between a predictor and the adapter. `settings` are the predictor's thresholds, cuts and weights."""

    adapter: dspy.Adapter
    settings: Values

    def __call__(self, lm: dspy.BaseLM, lm_kwargs: Values, signature: Any, **call: Any) -> Any:
        return self._route(lm, signature)(lm, lm_kwargs=lm_kwargs, signature=signature, **call)

    async def acall(self, lm: dspy.BaseLM, lm_kwargs: Values, signature: Any, **call: Any) -> Any:
        return await self._route(lm, signature).acall(lm, lm_kwargs=lm_kwargs, signature=signature, **call)

    def _route(self, lm: dspy.BaseLM, signature: Any) -> Any:
        native = lm.supports_decision_requests is True
        state = DecisionState(signature, self.settings, system_one=native)
        if not (state.types or native):
            return self.adapter
        return (_FromLogits if local_engine(lm) else DecisionAdapter)(self.adapter, state, native)


class _FromLogits(DecisionAdapter):  # type: ignore[misc]
    """Asks for each decision as an ordinary closed output, and hands its probabilities to DSPy as the evidence."""

    def _prepare(
        self, lm: dspy.BaseLM, signature: Any, demos: list[Values], inputs: Values, lm_kwargs: Values
    ) -> Values:
        kinds = self.state.types
        questions = {name: self.state._question(name, signature.output_fields[name], kinds[name]) for name in kinds}
        demos = [{name: _plain(kinds.get(name), value) for name, value in demo.items()} for demo in demos]
        closed = _closed(signature, json.dumps(questions))
        return {"lm_kwargs": lm_kwargs, "signature": closed, "demos": demos, "inputs": inputs}

    def _decode(self, completions: list[Values]) -> Any:
        for completion in completions:
            for name, kind in self.state.types.items():
                chances = completion["probabilities"][name]
                choice = {"probabilities": chances, "confidence": max(chances.values())}
                completion[name] = {"noul": chances["yes"]} if issubclass(kind, Noul) else choice
        return super()._decode(completions)


@lru_cache(maxsize=64)
def _closed(signature: Any, questions: str) -> Any:
    for name, question in json.loads(questions).items():
        criteria = question.get("criteria") or {}
        meanings = {str(level): text for level, text in enumerate(criteria)} if isinstance(criteria, list) else criteria
        kind: Any = bool if question["type"] == "noul" else Literal[tuple(meanings)]
        described = [f"{label}: {meaning}" for label, meaning in meanings.items() if meaning]
        signature = signature.with_updated_fields(
            name, type_=kind, desc="; ".join([str(question["instructions"]), *described])
        )
    return signature


def _plain(kind: type | None, value: Any) -> Any:
    if kind is None:
        return value
    value = getattr(value, "value", value)
    return round(float(value)) if issubclass(kind, Score) else value
