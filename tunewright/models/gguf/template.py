"""Lay a conversation out with the model's chat template.

The template only ever sees placeholders. Users' text is put in afterwards, as plain text, so it can neither steer the
template nor turn into control tokens, and Jinja runs once for each shape of conversation rather than for each call.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from tunewright.errors import ModelError, one_line
from tunewright.models.gguf.vocabulary import Vocabulary

Turn = tuple[str, str]  # role and text

# The spaces show whether the template trims its messages.
_PLACEHOLDER = " TWSLOT{}X "
_UNTRIMMED = re.compile(r" TWSLOT(\d+)X ")
_SLOT = re.compile(r"TWSLOT(\d+)([XU])")
_OPEN_THOUGHT = re.compile(r"<([\w:]*think\w*)>\s*$")
_NO_TEMPLATE = "{% for m in messages %}{{ m.content + ('\\n' if m.role == 'user' else '\\n\\n') }}{% endfor %}"


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """A fixed day: a prompt that changed at midnight would outdate cached answers and fitted weights."""
        return date(2025, 1, 1).strftime(f)


@dataclass(frozen=True)
class _Slot:
    turn: int
    trim: bool


class ChatTemplate:
    """Turns in, tokens out, up to the point where the model's answer starts. Thinking is switched off."""

    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        self._source = source or _NO_TEMPLATE
        self._vocabulary = vocabulary
        self._layout = lru_cache(maxsize=256)(self._lay_out)

    def encode(self, turns: Sequence[Turn], opening: str = "") -> list[int]:
        """The prompt, with the answer already begun with `opening`."""
        tokens: list[int] = []
        text = ""
        for part in self._layout(tuple(role for role, _ in turns)):
            if isinstance(part, int):
                tokens += [*self._vocabulary.encode(text), part]
                text = ""
            elif isinstance(part, _Slot):
                text += turns[part.turn][1].strip() if part.trim else turns[part.turn][1]
            else:
                text += part
        tokens += self._vocabulary.encode(text + opening if opening else text.rstrip(" "))
        start = self._vocabulary.start
        return tokens if start is None or tokens[:1] == [start] else [start, *tokens]

    def _lay_out(self, roles: tuple[str, ...]) -> list[str | int | _Slot]:
        parts: list[str | int | _Slot] = []
        for part in self._vocabulary.split_markers(_UNTRIMMED.sub(r"TWSLOT\1U", self._skeleton(roles))):
            if isinstance(part, int):
                parts.append(part)
                continue
            position = 0
            for match in _SLOT.finditer(part):
                parts += [part[position : match.start()], _Slot(int(match[1]), trim=match[2] == "X")]
                position = match.end()
            parts.append(part[position:])
        return parts

    def _skeleton(self, roles: tuple[str, ...]) -> str:
        messages = [{"role": role, "content": _PLACEHOLDER.format(turn)} for turn, role in enumerate(roles)]
        shapes = [messages]
        if roles[:2] == ("system", "user"):  # for templates that refuse or drop the system role
            merged = f"{messages[0]['content'].strip()}\n\n{messages[1]['content'].strip()}"
            shapes.append([{"role": "user", "content": merged}, *messages[2:]])
        cause = "it leaves a message out"
        for shape in shapes:
            try:
                text = self._open_answer(shape)
            except Exception as error:  # a template is a program, and may raise anything
                cause = one_line(error)
                continue
            if all(_PLACEHOLDER.format(turn).strip() in text for turn in range(len(roles))):
                return text
        raise ModelError(
            f"The model's chat template cannot lay out the turns {', '.join(roles[:6])} ({cause}). "
            "Use an instruction-tuned chat model."
        )

    def _open_answer(self, messages: list[dict[str, str]]) -> str:
        prompt = self._render(messages, add_generation_prompt=True)
        # How the template writes a finished answer shows what comes between its prompt and the answer's first word.
        finished = self._render([*messages, {"role": "assistant", "content": "TWANSWER"}], add_generation_prompt=False)
        before, found, _ = finished.partition("TWANSWER")
        if found and before.startswith(prompt):
            prompt = before
        if thought := _OPEN_THOUGHT.search(prompt):
            prompt = f"{prompt.rstrip()}\n\n</{thought[1]}>\n\n"
        return prompt

    def _render(self, messages: Any, add_generation_prompt: bool) -> str:
        formatter = _Formatter(
            self._source, self._vocabulary.eos_text, self._vocabulary.bos_text, add_generation_prompt
        )
        return formatter(messages=messages, enable_thinking=False, thinking=False).prompt
