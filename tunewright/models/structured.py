"""DSPy's JSON prompt for what the compact one cannot show (tools, histories), with the reply held to a schema."""

from typing import Any

import dspy
from pydantic import TypeAdapter


class StructuredAdapter(dspy.JSONAdapter):  # type: ignore[misc]
    """`JSONAdapter` sends no schema for tool calls or open dicts, which hosted models reject and ours can decode."""

    def __init__(self) -> None:
        super().__init__(use_native_function_calling=False)

    def _call_preprocess(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, inputs: dict[str, Any]
    ) -> Any:
        choice = lm_kwargs.get("tool_choice")  # how ReAct insists on its final answer
        required = choice.get("function", {}).get("name") if isinstance(choice, dict) else None
        signature = super()._call_preprocess(lm, lm_kwargs, signature, inputs)
        given = inputs.get(self._get_tool_call_input_field_name(signature)) or []
        tools = [tool for tool in (given if isinstance(given, list) else [given]) if required in (None, tool.name)]
        properties, definitions = {}, {}
        for name, field in signature.output_fields.items():
            if field.annotation is dspy.ToolCalls and tools:
                calls = [
                    strict_object({"name": {"const": tool.name}, "args": strict_object(tool.args or {})})
                    for tool in tools
                ]
                properties[name] = strict_object(
                    {"tool_calls": {"type": "array", "items": {"anyOf": calls}, "minItems": 1}}
                )
            else:
                annotation = str if field.annotation is dspy.Reasoning else field.rebuild_annotation()
                properties[name] = TypeAdapter(annotation).json_schema()
                definitions.update(properties[name].pop("$defs", {}))
        schema = {**strict_object(properties), "$defs": definitions}
        lm_kwargs["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        return signature


def strict_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
