"""From the options of `optimize` to a program, a metric, and train and dev rows."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import dspy

from tunewright.cli.loading import as_text_column, input_fields, load_metric, load_program, read_examples
from tunewright.cli.options import ReadOptions, Source, TaskOptions
from tunewright.data.identity import fold, without
from tunewright.data.sources import is_dataset_name
from tunewright.data.splits import split, stratified_order
from tunewright.errors import DataError, InputError
from tunewright.metrics.calling import Metric
from tunewright.optimizer.task import one_class
from tunewright.tasks.classify import SENTIMENT_SAMPLE, Classify, Sentiment

logger = logging.getLogger("tunewright")

_TASKS = {"sentiment": Sentiment, "classify": Classify}
_SENTIMENTS = ("very negative", "negative", "neutral", "mixed", "positive", "very positive")
_DATASET_SIZES = (400, 100)  # a whole Hub dataset would take hours
_SAMPLE_DEV_ROWS = 100
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Problem:
    name: str
    program: dspy.Module
    metric: Metric
    train: list[dspy.Example]
    dev: list[dspy.Example]
    origin: str


def read_problem(task: TaskOptions, data: Source, dev: Source, reading: ReadOptions, seed: int) -> Problem:
    kind = _TASKS.get(task.name)
    if kind is None and ":" not in task.name:
        raise InputError(f"There is no task {task.name!r}. Choose sentiment, classify, or your own as file.py:Program.")
    if kind is None and task.instructions:
        raise InputError("--instructions is for sentiment and classify. Put yours in the program's signature.")
    metric, origin = load_metric(task.metric), data.name
    if data.name is None:
        if kind is not Sentiment:
            raise InputError(f"{task.name} needs examples. Give them with --data.")
        data, origin = replace(data, name=str(SENTIMENT_SAMPLE)), "the built-in sample (model-written)"
        dev = replace(dev, size=dev.size or (None if dev.name else _SAMPLE_DEV_ROWS))
    own = None if kind else load_program(task.name)
    inputs = task.inputs or (input_fields(own) if own else ["text"])
    if kind:
        reading, inputs = as_text_column(inputs, reading), ["text"]
    if is_dataset_name(str(data.name)) or Path(str(data.name)).is_dir():
        sizes = data.size or _DATASET_SIZES[0], dev.size or _DATASET_SIZES[1]
    else:
        sizes = None
    examples = read_examples(replace(data, size=None), inputs, reading, kind or own)
    if sizes and len(examples) >= sum(sizes):
        data, dev = replace(data, size=sizes[0]), replace(dev, size=sizes[1])
    if dev.name or dev.split:
        dev_rows = read_examples(replace(dev, name=dev.name or data.name), inputs, reading, kind or own, seed)
        train = _apart_from(examples, dev_rows)
        train = stratified_order(train, seed)[: data.size] if data.size else train
    else:
        train, dev_rows = split(examples, train=data.size, dev=dev.size or 0.2, seed=seed)
    program = own or _classifier(kind or Classify, train, dev_rows, task.instructions)
    return Problem(task.name.rpartition(":")[2].lower(), program, metric, train, dev_rows, str(origin))


def _apart_from(examples: list[dspy.Example], dev: list[dspy.Example]) -> list[dspy.Example]:
    train = without(examples, dev)
    if not train:
        raise DataError("Every train row is also a dev row. Give other rows as --dev, or leave it out to split --data.")
    if len(train) < len(examples):
        logger.warning("Left out %d train rows that are also dev rows.", len(examples) - len(train))
    return train


def _classifier(
    kind: type[Classify], train: list[dspy.Example], dev: list[dspy.Example], instructions: str | None
) -> Classify:
    labels = {fold(row.label): row.label for row in train}
    if len(labels) == 1:
        raise one_class(train[0].label)
    if unusable := [label for label in labels.values() if not isinstance(label, str | int)]:
        raise DataError(f"The label {unusable[0]!r} is not a text or a whole number. Give each row one class.")
    if len(labels) > _MOST_LABELS:
        raise DataError(
            f"The train rows have {len(labels):,} labels, and the limit is {_MOST_LABELS:,}. Check the label column."
        )
    if kind is Sentiment and (unknown := sorted({fold(row.label) for row in (*train, *dev)} - set(_SENTIMENTS))):
        raise DataError(
            f"The label {unknown[0]!r} is not a sentiment ({', '.join(_SENTIMENTS)}). "
            f"Rename it, as in --label '{unknown[0]}=negative', or use `optimize classify`."
        )
    if unknown := sorted({str(row.label) for row in dev if fold(row.label) not in labels}):
        raise DataError(
            f"The label {unknown[0]!r} is in the dev rows but in no train row. Correct it, or add train rows of it."
        )
    names = [labels[name] for name in (_SENTIMENTS if kind is Sentiment else sorted(labels)) if name in labels]
    return kind(names, instructions) if instructions else kind(names)
