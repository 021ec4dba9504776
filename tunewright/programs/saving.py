"""`tw.save` and `tw.load`. The file is JSON, and loading it runs no code."""

import json
import os
from pathlib import Path
from typing import Any

import dspy

from tunewright.errors import InputError, one_line
from tunewright.files import replacing
from tunewright.models.lm import local_engine, name_of
from tunewright.models.tuned import TunedPredict
from tunewright.programs.predictors import State, dump_predictor, load_predictor, rebuild_signature
from tunewright.programs.types import NeedsCodeError, rebuild
from tunewright.tasks import Classify, Sentiment

FORMAT = "tunewright-program"
VERSION = 1
_KINDS = {
    Sentiment: "sentiment",
    Classify: "classify",
    dspy.ChainOfThought: "chain_of_thought",
    dspy.Predict: "predict",
}


def save(program: dspy.Module, path: str | os.PathLike[str]) -> None:
    """Write the program's prompts, demos and fitted weights. The file appears whole or not at all, and holds no key."""
    predictors = dict(program.named_sub_modules(dspy.Predict))
    lm = dspy.settings.lm
    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": _kind(program),
        "model": _local_name(lm) if lm and local_engine(lm) else None,
        "predictors": {name: dump_predictor(predictor) for name, predictor in predictors.items()},
        "trained_on": sorted(
            {key for _, module in program.named_sub_modules() for key in getattr(module, "trained_on", ())}
        ),
    }
    try:
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(document, ensure_ascii=False, indent=1) + "\n", "utf-8")
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({one_line(error)}). Free some space, or choose another path."
        ) from error


def load(path: str | os.PathLike[str], program: dspy.Module | None = None) -> dspy.Module:
    """Read a saved program. For a module of your own, pass an instance: a copy of it is filled in and returned."""
    document = read_document(path)
    try:
        loaded = _rebuild(document) if program is None else program.deepcopy()
        predictors = dict(loaded.named_sub_modules(dspy.Predict))
        if predictors.keys() != document["predictors"].keys():
            raise InputError(
                f"{path} has the predictors {', '.join(document['predictors'])}, but the program has "
                f"{', '.join(predictors) or 'none'}. Load it into the program that it was saved from."
            )
        for name, predictor in predictors.items():
            load_predictor(predictor, document["predictors"][name], name)
        loaded.trained_on = frozenset(document["trained_on"])
        loaded._compiled = True
    except NeedsCodeError:
        raise InputError(
            f"{path} was saved from code that a file cannot hold (your own module, types or models). "
            "Pass the program too: tw.load(path, MyProgram()), or --program file.py:MyProgram."
        ) from None
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({one_line(error)}). Restore it, or optimize again.") from error
    return loaded


def read_document(path: str | os.PathLike[str]) -> State:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON ({one_line(error)}). Restore it, or optimize again.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a tunewright program. Give a file from tw.save or `tunewright optimize`.")
    if document.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {document.get('version')}, and this one reads {VERSION}. Upgrade tunewright."
        )
    return document


def _kind(program: dspy.Module) -> str:
    if any(predictor.lm for predictor in program.predictors()):
        return "custom"
    return _KINDS.get(dspy.Predict if type(program) is TunedPredict else type(program), "custom")


def _local_name(lm: dspy.BaseLM) -> str:
    name = name_of(lm)
    return name if name.startswith("hf:") else str(Path(name).expanduser().absolute())


def _rebuild(document: State) -> dspy.Module:
    kind = document["kind"]
    if kind == "custom":
        raise NeedsCodeError
    (state,) = document["predictors"].values()
    if kind == "predict":
        return dspy.Predict(rebuild_signature(state))
    if kind == "chain_of_thought":
        (reasoning,) = [field for field in state["fields"] if field["name"] == "reasoning"]
        return dspy.ChainOfThought(
            rebuild_signature(state, skip="reasoning"), rationale_field_type=rebuild(reasoning["type"])
        )
    task: Any = {"sentiment": Sentiment, "classify": Classify}[kind]
    return task(state["fields"][-1]["type"]["literal"])
