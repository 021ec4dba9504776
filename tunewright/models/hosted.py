"""Label probabilities from a hosted model's token log-probabilities."""

import json
import re
from collections.abc import Sequence
from typing import Any

import dspy
import numpy as np
from dspy.lm15 import Response

from tunewright.models.form import Filled
from tunewright.models.layout import Layout
from tunewright.models.lm import endpoint_of
from tunewright.models.structured import strict_object

_ALTERNATIVES = 20  # the most that OpenAI returns
_UNSEEN_PENALTY = 1.0  # a label outside the alternatives is less likely than the last of them


def can_score(lm: dspy.BaseLM) -> bool:
    """Whether to ask for a JSON schema and log-probabilities. DSPy cannot know that of a user's own server."""
    if not isinstance(lm.engine, str) or "top_logprobs" not in lm.supported_params:
        return False
    return bool(endpoint_of(lm) or (lm.supports_response_schema and not lm.supports_reasoning))


def scoring_options(layout: Layout) -> dict[str, Any]:
    properties = {
        field.name: {"type": "string", **({"enum": list(field.choices)} if field.choices else {})}
        for field in layout.outputs
    }
    schema = strict_object(properties)
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}},
        "logprobs": True,
        "top_logprobs": _ALTERNATIVES,
    }


def read_reply(layout: Layout, response: Response) -> list[Filled]:
    values = json.loads(response.text or "")
    filled = [Filled(text=values[field.name]) for field in layout.outputs]
    for field, entry in zip(layout.outputs, filled, strict=True):
        if field.choices and (logprobs := _label_logprobs(field.name, list(field.choices), response.logprobs or ())):
            entry["logprobs"] = logprobs
    return filled


def _label_logprobs(name: str, labels: list[str], tokens: Sequence[Any]) -> list[float] | None:
    """Follow the label that was written, sharing out each token's alternatives among the labels that they spell.

    Only the written path is known, so labels that leave it by the same token get equal shares.
    """
    pieces = [_bytes(token) for token in tokens]
    text = b"".join(pieces)
    opening = re.search(rb'(?<!\\)"' + re.escape(name.encode()) + rb'"\s*:\s*"', text)
    if opening is None:
        return None
    spelled = [text[: opening.end()] + json.dumps(label, ensure_ascii=False)[1:].encode() for label in labels]
    scores, alive, position = np.zeros(len(labels)), list(range(len(labels))), 0
    for token, piece in zip(tokens, pieces, strict=True):
        before, position = text[:position], position + len(piece)
        if position <= opening.end():
            continue
        if len(alive) < 2:
            break
        options = {_bytes(option): option.logprob for option in (*token.top, token)}
        shares = dict.fromkeys(alive, -np.inf)
        for option, logprob in options.items():
            fits = [label for label in alive if option and _agree(before + option, spelled[label])]
            for label in fits:
                shares[label] = np.logaddexp(shares[label], logprob - np.log(len(fits)))
        floor = max(min(options.values()), -30.0) - _UNSEEN_PENALTY
        step = np.array([max(shares[label], floor) for label in alive])
        scores[alive] = np.logaddexp.reduce(scores[alive]) + step - np.logaddexp.reduce(step)
        alive = [label for label in alive if _agree(before + piece, spelled[label])]
    return [float(score) for score in scores - np.logaddexp.reduce(scores)]


def _agree(written: bytes, label: bytes) -> bool:
    return written.startswith(label) or label.startswith(written)


def _bytes(token: Any) -> bytes:
    return bytes(token.bytes) if token.bytes else str(token.token).encode()
