"""Have a stronger model rewrite a predictor's instructions from its failures, with GEPA's proposer."""

from collections.abc import Sequence
from typing import Any

import dspy

from tunewright.evaluation.rows import Row
from tunewright.report.blocks import clip

FAILURES_SHOWN = 6
_LONGEST_VALUE = 600  # characters


def rewrite(writer: dspy.BaseLM, signature: Any, failures: Sequence[tuple[dict[str, Any], Row]]) -> str:
    """`failures` pairs the predictor's call with the row that it belongs to."""
    from gepa.strategies.instruction_proposal import InstructionProposalSignature

    def shown(values: Any, names: Any) -> dict[str, str]:
        return {name: clip(values[name], _LONGEST_VALUE) for name in names if name in values}

    def ask(prompt: Any) -> str:
        reply = writer(prompt)[0]
        return str(reply["text"] if isinstance(reply, dict) else reply)

    records = [
        {
            "Inputs": shown(step, signature.input_fields),
            "Generated Outputs": shown(step, signature.output_fields),
            "Feedback": f"Score {row.score:g}. Expected {shown(row.example, row.example.labels())}. {row.reason or ''}",
        }
        for step, row in failures
    ]
    request = {"current_instruction_doc": signature.instructions, "dataset_with_feedback": records}
    return str(InstructionProposalSignature.run(lm=ask, input_dict=request)["new_instruction"]).strip()
