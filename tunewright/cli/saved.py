"""Score a saved program, or run it on new inputs."""

import sys
from pathlib import Path
from typing import Any

import dspy
import typer

from tunewright.cli.loading import as_text_column, input_fields, load_metric, load_program, read_examples, use_model
from tunewright.cli.options import ModelOptions, ReadOptions, Source
from tunewright.cli.output import Output
from tunewright.data.examples import is_blank, load_records
from tunewright.data.identity import fold
from tunewright.data.sources import Part
from tunewright.errors import InputError
from tunewright.evaluation.evaluate import Evaluate
from tunewright.evaluation.labels import unknown_label
from tunewright.evaluation.rows import Row, raise_if_all_failed, score_row
from tunewright.evaluation.run import as_json, outputs_of
from tunewright.evaluation.workers import default_threads, in_threads
from tunewright.files import check_writable
from tunewright.metrics.calling import Scorer
from tunewright.programs.saving import load, read_document
from tunewright.report.blocks import printable
from tunewright.report.progress import progress_bar
from tunewright.tasks import Classify

_BAR_FROM = 20  # rows


class SavedProgram:
    def __init__(
        self, path: Path, reference: str | None, inputs: list[str] | None, reading: ReadOptions, model: ModelOptions
    ) -> None:
        self._path, self._program = path, load(path, load_program(reference) if reference else None)
        self._inputs, self._reading = inputs or input_fields(self._program), reading
        if isinstance(self._program, Classify):
            self._inputs, self._reading = ["text"], as_text_column(self._inputs, reading)
        self._model, self._saved_model = model, read_document(path).get("model")
        if not (model.name or self._saved_model):
            raise InputError(f"{path} names no local model, and a hosted one is never called unasked. Give --model.")

    def evaluate(self, data: Source, metric: str | None, seed: int, rows: Path | None, output: Output) -> None:
        if data.name is None:
            raise InputError("There is nothing to score. Give labelled rows with --data.")
        if rows:
            if rows.suffix not in (".csv", ".json") or rows.resolve() in (
                Path(data.name).resolve(),
                self._path.resolve(),
            ):
                raise InputError(f"The rows cannot be written to {rows}. Name a new .csv or .json file.")
            check_writable(rows)
        scorer, examples = load_metric(metric), read_examples(data, self._inputs, self._reading, self._program, seed)
        if isinstance(self._program, Classify) and metric is None:
            known = {fold(label) for label in self._program.labels}
            if unknown := [row.label for row in examples if fold(row.label) not in known]:
                raise unknown_label(unknown[0], self._program.labels)
        use_model(self._model, str(self._saved_model))
        export = {f"save_as_{rows.suffix[1:]}": str(rows)} if rows else {}
        run = Evaluate(examples, scorer, display_progress=True, **export)(self._program)  # type: ignore[arg-type]
        output.result(str(run), run.to_dict())

    def predict(self, texts: list[str], data: Source, output: Output) -> None:
        examples = [dspy.Example(record).with_inputs(*self._inputs) for record in self._records(texts, data)]
        use_model(self._model, str(self._saved_model))
        unscored, done = Scorer(lambda gold, pred: 0), {}
        with progress_bar("Predicting", len(examples), len(examples) >= _BAR_FROM) as bar:
            threads = default_threads(self._program)
            for position, row in in_threads(
                lambda example: score_row(self._answer, unscored, example), examples, threads
            ):
                done[position] = row
                bar.update()
        rows = [done[position] for position in range(len(examples))]
        raise_if_all_failed(rows)
        records = [
            as_json(row.example) | ({"error": row.failure.message} if row.failure else outputs_of(row.prediction))
            for row in rows
        ]
        output.result("\n".join(map(_line, rows)), records)
        if any(row.failure for row in rows):
            raise typer.Exit(1)

    def _answer(self, **inputs: Any) -> Any:
        """A blank row keeps its place in the output, but gets no made-up answer."""
        if all(map(is_blank, inputs.values())):
            raise InputError("The row is blank.")
        return self._program(**inputs)

    def _records(self, texts: list[str], data: Source) -> list[dict[str, Any]]:
        if data.name and texts:
            raise InputError("There are both texts and --data. Give one or the other.")
        if data.name:
            records = load_records(
                data.name,
                self._inputs,
                self._reading.columns,
                Part(data.split, self._reading.config, self._reading.encoding),
            )
            return [{name: record[name] for name in self._inputs} for record in records]
        if len(self._inputs) > 1:
            record = {name: value for name, _, value in (text.partition("=") for text in texts)}
            if sorted(record) != sorted(self._inputs):
                usage = " ".join(f"{name}=..." for name in self._inputs)
                raise InputError(f"The program has several inputs. Give {usage}, or --data.")
            return [record]
        texts = texts or ([] if sys.stdin.isatty() else [line.strip() for line in sys.stdin])
        if not any(texts):
            raise InputError("There is nothing to predict. Give texts, --data, or lines on standard input.")
        return [{self._inputs[0]: text} for text in texts]


def _line(row: Row) -> str:
    """The outputs, with tabs between them, and after each label its probability."""
    if row.failure:
        return f"(error: {row.failure.message})"
    outputs = outputs_of(row.prediction)
    probabilities = outputs.pop("probabilities", {})
    cells = [
        " ".join(str(value).split()) + (f"\t{max(probabilities[name].values()):.3f}" if name in probabilities else "")
        for name, value in outputs.items()
    ]
    return printable("\t".join(cells))
