"""How a signature reads as a compact prompt: a cue and a value for each field, and nothing else."""

import enum
import json
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import dspy
from dspy.adapters.base import Prompt
from dspy.adapters.utils import format_field_value, serialize_for_json
from dspy.lm15 import Message
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from tunewright.data.identity import spellings
from tunewright.models.form import Blank


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    info: FieldInfo

    @cached_property
    def cue(self) -> str:
        words = self.name.replace("_", " ").strip()
        return f"{words[:1].upper()}{words[1:]}:"

    @cached_property
    def choices(self) -> dict[str, Any]:
        """A closed field's values by the text that stands for each. Empty for an open field."""
        return _choices(self.info.annotation)

    @cached_property
    def is_text(self) -> bool:
        return self.info.annotation in (str, dspy.Reasoning) and not self.info.metadata

    @cached_property
    def validator(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.info.rebuild_annotation())

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.validator.json_schema()

    def label_of(self, value: Any) -> str | None:
        """The choice that a value from a data set means, ignoring case and spacing where that is not ambiguous."""
        for label, choice in self.choices.items():
            if value is choice or (isinstance(value, str) and value == label):
                return label
        wanted = spellings(value)
        matches = [label for label, choice in self.choices.items() if wanted & spellings(choice)]
        return matches[0] if len(matches) == 1 else None

    def show_input(self, value: Any) -> str:
        return str(value) if isinstance(value, str | dspy.Reasoning) else str(format_field_value(self.info, value))

    def show_output(self, value: Any) -> str:
        if self.choices:
            return self.label_of(value) or str(value)
        if self.is_text or (isinstance(value, str) and self.info.annotation in (int, float)):
            return self.show_input(value)
        return json.dumps(serialize_for_json(value), ensure_ascii=False)

    def blank(self) -> Blank:
        if self.choices:
            return Blank(cue=self.cue, labels=list(self.choices))
        return Blank(cue=self.cue) if self.is_text else Blank(cue=self.cue, schema=self.schema)

    def parse(self, text: str) -> Any:
        if self.choices:
            return self.choices[text]
        return self.validator.validate_python(text) if self.is_text else self.validator.validate_json(text)

    def kind(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.is_text:
            return ""
        if self.info.annotation in (int, float):
            return "a whole number" if self.info.annotation is int else "a number"
        return f"JSON, as {_sketch(self.schema, self.schema.get('$defs', {}))}"


class Layout:
    """The fields of one signature. Instructions and descriptions are read afresh, as optimizers edit them in place."""

    def __init__(self, signature: type[dspy.Signature]) -> None:
        self.signature = signature
        self.inputs = [Field(name, info) for name, info in signature.input_fields.items()]
        self.outputs = [Field(name, info) for name, info in signature.output_fields.items()]
        # Images, tools, histories and the like have their own handling in DSPy's adapters.
        self.is_plain = bool(self.outputs) and not any(
            _has_dspy_type(field.info.annotation) for field in (*self.inputs, *self.outputs)
        )

    def system(self) -> str:
        lines = [self.signature.instructions]
        for field in self.inputs:
            if description := _description(field):
                lines.append(f"{field.cue} {description}")
        for field in self.outputs:
            parts = [_description(field), field.kind(), _extra(field).get("constraints", "")]
            if any(parts) or len(self.outputs) > 1:
                lines.append(f"{field.cue} {'; '.join(part.rstrip('.') for part in parts if part) or 'text'}")
        return "\n".join(lines)

    def question(self, values: Mapping[str, Any]) -> str:
        given = [field for field in self.inputs if values.get(field.name) is not None]
        return "\n".join(f"{field.cue} {field.show_input(values[field.name])}" for field in given)

    def answer(self, values: Mapping[str, Any], as_json: bool = False) -> str:
        given = [field for field in self.outputs if field.name in values]
        if as_json:
            return json.dumps({field.name: _as_json(field, values[field.name]) for field in given}, ensure_ascii=False)
        return "\n".join(f"{field.cue} {field.show_output(values[field.name])}" for field in given)

    def prompt(self, demos: Sequence[Mapping[str, Any]], inputs: Mapping[str, Any], as_json: bool = False) -> Prompt:
        messages = []
        for demo in demos:
            if (question := self.question(demo)) and any(field.name in demo for field in self.outputs):
                messages += [Message.user(question), Message.assistant(self.answer(demo, as_json))]
        messages.append(Message.user(self.question(inputs) or "Answer."))
        return Prompt(system=self.system(), messages=tuple(messages))


@lru_cache(maxsize=256)
def layout_of(signature: type[dspy.Signature]) -> Layout:
    return Layout(signature)


def _as_json(field: Field, value: Any) -> Any:
    return field.show_output(value) if field.choices or field.is_text else serialize_for_json(value)


def _choices(annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"yes": True, "no": False}
    values: list[Any] = []
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        parts = [{"none": None} if part is types.NoneType else _choices(part) for part in typing.get_args(annotation)]
        merged = {label: value for part in parts for label, value in part.items()}
        return merged if all(parts) and len(merged) == sum(map(len, parts)) else {}
    if typing.get_origin(annotation) is Literal:
        values = list(typing.get_args(annotation))
    elif isinstance(annotation, enum.EnumMeta):
        values = list(annotation)
    # An enum's numbers mean nothing to a model, but its names do.
    named = {
        value.name if isinstance(value, enum.Enum) and not isinstance(value.value, str) else str(_raw(value)): value
        for value in values
    }
    return named if len(named) == len(values) else {}


def _raw(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value


def _extra(field: Field) -> dict[str, Any]:
    return typing.cast(dict[str, Any], field.info.json_schema_extra)


def _description(field: Field) -> str:
    text = _extra(field).get("desc", "")
    return "" if text == f"${{{field.name}}}" else str(text)


def _has_dspy_type(annotation: Any) -> bool:
    if annotation is dspy.Reasoning:
        return False
    if isinstance(annotation, type) and issubclass(annotation, dspy.Type | dspy.History):
        return True
    return any(map(_has_dspy_type, typing.get_args(annotation)))


def _sketch(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """A schema drawn as the value it describes. Small models copy the keywords of a real JSON schema."""
    if "$ref" in schema:
        name = schema["$ref"].rsplit("/", 1)[-1]
        others = {key: value for key, value in definitions.items() if key != name}  # ends recursion
        return _sketch(definitions[name], others) if name in definitions else str(name)
    if "enum" in schema or "const" in schema:
        return " or ".join(json.dumps(value, ensure_ascii=False) for value in schema.get("enum") or [schema["const"]])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(_sketch(option, definitions) for option in options)
    if "properties" in schema:
        members = (
            f'"{name}": {_sketch(member, definitions)}'
            + (f" ({member['description']})" if "description" in member else "")
            for name, member in schema["properties"].items()
        )
        return "{" + ", ".join(members) + "}"
    if "prefixItems" in schema:
        return f"[{', '.join(_sketch(item, definitions) for item in schema['prefixItems'])}]"
    if "items" in schema:
        return f"[{_sketch(schema['items'], definitions)}, ...]"
    return str(schema.get("format", schema.get("type", "any")))
