"""A GGUF model as a DSPy engine: requests in, responses out."""

import asyncio
import hashlib
import itertools
import json
import operator
import threading
import weakref
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import llama_cpp
from dspy import lm15
from dspy.lm15 import Request, Response

from tunewright.errors import ModelError
from tunewright.models.form import FORM, Form
from tunewright.models.gguf.context import Context
from tunewright.models.gguf.cutting import CUTTABLE, cut
from tunewright.models.gguf.labels import LabelTree
from tunewright.models.gguf.model import Model
from tunewright.models.gguf.replies import Replier, Reply
from tunewright.models.gguf.scheduler import Scheduler, Work
from tunewright.models.gguf.template import ChatTemplate, Turn
from tunewright.models.locate import content_hash, locate
from tunewright.models.resources import Resources

# Raise this when the same request would get another answer, so that cached answers are left behind.
_BEHAVIOUR = 2
_CHARACTERS_A_TOKEN_AT_MOST = 200
_SHORTENED_CONTEXT = 2048
_open: weakref.WeakValueDictionary[tuple[str, Resources], "Engine"] = weakref.WeakValueDictionary()
_opening = threading.Lock()


def open_engine(path: Path, resources: Resources) -> "Engine":
    """The engine for this file. LMs on the same model share one, with its memory, queue and cached prefixes."""
    with _opening:
        key = (content_hash(path), resources)
        engine = _open.get(key) or Engine(path, resources)
        _open[key] = engine
        return engine


def _reopen(name: str, resources: Resources, expected: str) -> "Engine":
    engine = open_engine(locate(name), resources)
    if engine.content_hash != expected:
        raise ModelError(f"{name} is another file here than where the program was made. Copy the same one to both.")
    return engine


class Engine:
    """Callers tokenize in their own threads, then wait for the scheduler."""

    supports_response_schema = True
    supported_params = frozenset(
        {"temperature", "max_tokens", "top_p", "top_k", "seed", "stop", "response_format"}
        | {"frequency_penalty", "presence_penalty"}
    )

    def __init__(self, path: Path, resources: Resources) -> None:
        self._origin = (path, resources)
        self.hub_name: str | None = None  # by which another machine can get the same file
        self._shortened: dict[int, Engine] = {}
        self._cutting = threading.Lock()
        self.model = Model(path, resources.gpu_layers)
        self.context = Context(self.model, resources)
        self.template = ChatTemplate(self.model.chat_template, self.model.vocabulary)
        self.scheduler = Scheduler(self.context)
        self.content_hash = content_hash(path)
        gpu_layers = resources.gpu_layers if llama_cpp.llama_supports_gpu_offload() else 0
        settings = (self.content_hash, self.context.size, gpu_layers, llama_cpp.__version__, _BEHAVIOUR)
        self.cache_key = hashlib.sha256(repr(settings).encode()).hexdigest()[:32]
        vocabulary = self.model.vocabulary
        self._label_tree = lru_cache(maxsize=64)(
            lambda labels: LabelTree(
                [vocabulary.continuation(" " + label) for label in labels], vocabulary.value_endings
            )
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.hub_name or str(self._origin[0].absolute()), self._origin[1], self.content_hash)

    @property
    def can_shorten(self) -> bool:
        return self.model.architecture in CUTTABLE and "-of-" not in self._origin[0].name

    def shortened(self, layers: int) -> "Engine":
        """The same model, ending after that many layers."""
        with self._cutting:
            if layers not in self._shortened:
                path, resources = self._origin
                small = replace(resources, context=min(self.context.size, _SHORTENED_CONTEXT))
                self._shortened[layers] = open_engine(cut(path, layers), small)
        return self._shortened[layers]

    def complete(self, request: Request) -> Response:
        work = self.prepare(request)
        future = self.scheduler.submit(work)
        try:
            return response(request, work, *future.result())
        finally:
            future.cancel()  # on Ctrl-C; it does nothing to finished work

    def stream(self, request: Request) -> Iterator[Any]:
        yield from lm15.response_to_events(self.complete(request))

    def count_tokens(self, request: Request) -> int:
        """The length of the request's prompt."""
        return len(self.template.encode(_turns(request)))

    def prepare(self, request: Request) -> Work:
        form, turns, size = _form(request), _turns(request), self.context.size
        if (characters := sum(len(text) for _, text in turns)) > size * _CHARACTERS_A_TOKEN_AT_MOST:
            raise _too_long(f"{characters:,} characters", size)
        replier = Replier(self.model.vocabulary, size, request.config, form, self._label_tree)
        prompt = self.template.encode(turns, replier.opening)
        if len(prompt) + replier.room_needed() > size:
            raise _too_long(f"{len(prompt):,} tokens and its answer needs {replier.room_needed()} more", size)
        # What stays the same when the last message changes is what this program's other requests will share.
        lead = form["input_cues"][:1] if form else []
        without_input = self.template.encode([*turns[:-1], (turns[-1][0], "".join(lead))])
        shared = sum(itertools.takewhile(bool, map(operator.eq, prompt[:-1], without_input)))
        return Work(replier.plan(prompt, shared), prompt, shared, replier.growth)


class AsyncEngine:
    """The same engine, awaited."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def complete(self, request: Request) -> Response:
        work = self._engine.prepare(request)
        return response(request, work, *await asyncio.wrap_future(self._engine.scheduler.submit(work)))

    async def stream(self, request: Request) -> AsyncIterator[Any]:
        for event in lm15.response_to_events(await self.complete(request)):
            yield event


def response(request: Request, work: Work, reply: Reply, evaluated: int) -> Response:
    # Counted so that the tokens not read from the cache are those evaluated, label branches included.
    evaluated -= reply.wrong_drafts
    written = max(reply.tokens, evaluated - len(work.prompt))
    reused = min(len(work.prompt), len(work.prompt) + written - evaluated)
    return Response(
        id=None,
        model=request.model,
        message=lm15.Message.assistant(reply.text),
        finish_reason="length" if reply.cut_off else "stop",
        usage=lm15.Usage(len(work.prompt), written, cache_read_tokens=reused),
        provider_data={FORM: reply.filled},
    )


def _too_long(length: str, size: int) -> Exception:
    error: Exception = lm15.ContextLengthError(
        f"The prompt has {length}, but the context holds {size:,} tokens. "
        "Shorten the input, or ask for a larger context (--context, or tw.Resources(context=...))."
    )
    return error


def _form(request: Request) -> Form | None:
    extensions = dict(request.config.extensions or {})
    form: Form | None = extensions.pop(FORM, None)
    asked = {"tools": request.tools, "logprobs": request.config.logprobs is not None}
    if unsupported := [*extensions, *(name for name, used in asked.items() if used)]:
        raise lm15.UnsupportedFeatureError(f"A local model does not take {', '.join(unsupported)}. Leave that out.")
    return form


def _turns(request: Request) -> list[Turn]:
    system = request.system
    turns = [("system", system if isinstance(system, str) else _text(system))] if system else []
    for message in request.messages:
        role = {"developer": "system", "tool": "user"}.get(message.role, message.role)
        # Many templates insist that roles alternate.
        earlier = turns.pop()[1] + "\n\n" if turns and turns[-1][0] == role else ""
        turns.append((role, earlier + _text(message.parts)))
    return turns


def _text(parts: Any) -> str:
    texts = []
    for part in parts:
        if isinstance(part, lm15.TextPart):
            texts.append(part.text)
        elif isinstance(part, lm15.ToolCallPart):
            texts.append(json.dumps({"name": part.name, "args": part.input}, ensure_ascii=False))
        elif isinstance(part, lm15.ToolResultPart):
            texts.append(_text(part.content))
        elif not isinstance(part, lm15.ThinkingPart):
            raise lm15.UnsupportedFeatureError(f"A local model reads only text, not {part.type}. Use a hosted model.")
    return "\n".join(texts)
