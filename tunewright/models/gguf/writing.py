"""Decode open outputs: free text up to a stop, or JSON held to a schema."""

import codecs
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dspy.lm15 import InvalidRequestError

from tunewright.models.gguf.drafts import Lookahead
from tunewright.models.gguf.sampling import Sampler
from tunewright.models.gguf.scheduler import Plan
from tunewright.models.gguf.vocabulary import Vocabulary

TOKENS_TO_CLOSE = 64
_CLOSERS = ('"', "]", "}", ",")
_AS_JSON_DUMPS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


@dataclass(frozen=True)
class Written:
    text: str
    tokens: int
    cut_off: bool = False


class Writer:
    """Writes the open outputs of one request."""

    def __init__(self, vocabulary: Vocabulary, sampler: Sampler) -> None:
        self._vocabulary = vocabulary
        self._sampler = sampler
        self.lookahead = Lookahead()

    def text(self, context: list[int], limit: int, stops: Sequence[str]) -> Plan[Written]:
        """Text that is not blank, up to the end of the turn or one of `stops`."""
        vocabulary = self._vocabulary
        encoded_stops = [stop.encode() for stop in stops]
        tokens: list[int] = []
        text = b""
        while len(tokens) < limit:
            logits = yield from self.lookahead.logits(context, tokens, limit)
            logits[vocabulary.unwritable] = -np.inf
            if not text.strip():
                logits[vocabulary.endings] = -np.inf
            token = self._sampler.pick(logits, tokens)
            if token in vocabulary.endings:
                return Written(text.decode(errors="replace"), len(tokens))
            tokens.append(token)
            text += vocabulary.piece(token)
            if ends := [text.index(stop) for stop in encoded_stops if stop in text]:
                return Written(text[: min(ends)].decode(errors="replace"), len(tokens))
        whole_characters = codecs.getincrementaldecoder("utf-8")("replace").decode(text)
        return Written(whole_characters, len(tokens), cut_off=True)

    def json(self, context: list[int], limit: int, grammar: "Grammar") -> Plan[Written]:
        """A JSON value. Past `limit` the open strings and brackets are closed, within `TOKENS_TO_CLOSE` more."""
        tokens: list[int] = []
        cut_off = False
        while len(tokens) < limit + TOKENS_TO_CLOSE and not grammar.finished:
            if forced := grammar.forced():
                tokens += grammar.consume(forced)
                continue
            allowed = grammar.allowed()
            if len(tokens) >= limit:
                cut_off = True
                if grammar.could_end:
                    break
                closers = [
                    token for text in _CLOSERS for token in self._vocabulary.continuation(text) if allowed[token]
                ]
                if closers:
                    tokens += grammar.consume(closers[:1])
                    continue
            logits = yield from self.lookahead.logits(context, tokens, limit)
            # After a whole number the model wants "." or a new line. Masking those would force more digits.
            if grammar.could_end and not allowed[logits.argmax()]:
                break
            token = self._sampler.pick(np.where(allowed, logits, -np.inf), tokens)
            # One token can hold an item and its comma, as `"",` does, and so never leave a place to close the list.
            while cut_off and b"," in self._vocabulary.piece(token) and allowed.sum() > 1:
                allowed[token] = False
                token = self._sampler.pick(np.where(allowed, logits, -np.inf), tokens)
            if token in self._vocabulary.endings:
                break
            tokens += grammar.consume([token])
        text = b"".join(map(self._vocabulary.piece, tokens)).decode(errors="replace")
        return Written(text, len(tokens), cut_off or not grammar.could_end)


class Grammar:
    """The tokens that a JSON schema allows next, by llguidance."""

    def __init__(self, vocabulary: Vocabulary, schema: dict[str, Any]) -> None:
        from llguidance import LLMatcher

        self._size = vocabulary.size
        rules = f'start: " "? value\nvalue: %json {json.dumps({**schema, "x-guidance": _AS_JSON_DUMPS})}'
        self._matcher = LLMatcher(vocabulary.for_grammars, LLMatcher.grammar_from_lark(rules), log_level=0)
        self._check()

    @property
    def finished(self) -> bool:
        return self._matcher.is_stopped()

    @property
    def could_end(self) -> bool:
        return self._matcher.is_accepting()

    def forced(self) -> list[int]:
        return self._matcher.compute_ff_tokens()

    def allowed(self) -> np.ndarray:
        bits = np.frombuffer(self._matcher.compute_bitmask(), dtype=np.uint8)
        self._check()
        return np.unpackbits(bits, count=self._size, bitorder="little").astype(bool)

    def consume(self, tokens: list[int]) -> list[int]:
        self._matcher.consume_tokens(tokens)
        self._check()
        return tokens

    def _check(self) -> None:
        if self._matcher.is_error():
            cause = self._matcher.get_error().splitlines()[0]
            raise InvalidRequestError(f"The output's type cannot be decoded ({cause}). Give the field a simpler type.")
