"""The command line's options, and the groups in which commands hand them on. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from tunewright.errors import InputError


def _in(panel: str, *names: str, help: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=panel, **{"show_default": False, **settings})


Data = Annotated[
    str | None,
    _in("Data", "--data", help="A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, or a Hugging Face dataset."),
]
Dev = Annotated[str | None, _in("Data", help="Dev rows. Without this, they are split off --data.")]
Inputs = Annotated[list[str] | None, _in("Data", "--input", help="A field that the program receives. May be repeated.")]
Columns = Annotated[
    list[str] | None, _in("Data", "--column", metavar="OLD=NEW", help="Rename a column, as in review=text.")
]
Labels = Annotated[
    list[str] | None, _in("Data", "--label", metavar="OLD=NEW", help="Rename a label, as in 0=negative.")
]
Split = Annotated[str | None, _in("Data", help="The dataset's split (train unless set), or the workbook's sheet.")]
DevSplit = Annotated[str | None, _in("Data", help="The split or sheet that holds the dev rows.")]
Config = Annotated[str | None, _in("Data", help="The dataset's configuration.")]
Encoding = Annotated[str, _in("Data", help="Of a text file without a byte-order mark.", show_default=True)]
TrainSize = Annotated[int | None, _in("Data", min=2, help="Train rows to use. All of a file's, or 400 of a dataset's.")]
DevSize = Annotated[int | None, _in("Data", min=1, help="Dev rows to use. A fifth of a file's, or 100 of a dataset's.")]
Limit = Annotated[int | None, _in("Data", min=1, help="Score a random sample of this many rows.")]

Model = Annotated[
    str | None, _in("Model", help="A .gguf path, hf:owner/repo, hf:owner/repo/file.gguf, or provider/model.")
]
ApiBase = Annotated[str | None, _in("Model", help="The address of an OpenAI-compatible server.")]
ApiKey = Annotated[str | None, _in("Model", envvar="TUNEWRIGHT_API_KEY", help="That server's key.")]
ContextSize = Annotated[
    int | None, _in("Model", "--context", help="A local model's context, in tokens. At most 8192 unless set.")
]
Threads = Annotated[int | None, _in("Model", help="A local model's threads. The cores allowed, unless set.")]
NoCache = Annotated[bool, _in("Model", "--no-cache", help="Neither read nor store cached answers.")]

OptimizerName = Annotated[
    str,
    _in(
        "Search",
        "--optimizer",
        show_default=True,
        help="Or DSPy's LabeledFewShot, BootstrapFewShot, RandomSearch, MIPROv2 or GEPA.",
    ),
]
Seconds = Annotated[float | None, _in("Search", "--max-seconds", help="A budget of time for compiling.")]
Tokens = Annotated[int | None, _in("Search", "--max-tokens", help="A budget of tokens for compiling.")]
Dollars = Annotated[float | None, _in("Search", "--max-dollars", help="A budget of money for compiling.")]
Teacher = Annotated[str | None, _in("Search", help="A stronger model, to write demos and instructions.")]
Embedder = Annotated[str, _in("Search", show_default=True, help="An embedding model for the readout, or none.")]
Instructions = Annotated[str | None, _in("Search", help="What the classifier is told to do.")]

Metric = Annotated[
    str | None, Option(metavar="FILE.PY:NAME", help="Your metric. Accuracy unless set.", show_default=False)
]
Program = Annotated[
    str | None, Option(metavar="FILE.PY:NAME", help="Your module, if the file was saved from one.", show_default=False)
]
Seed = Annotated[int, Option(help="For every random choice.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]


@dataclass(frozen=True)
class ModelOptions:
    name: str | None
    api_base: str | None
    api_key: str | None
    context: int | None
    threads: int | None
    no_cache: bool


@dataclass(frozen=True)
class ReadOptions:
    columns: dict[str, str]
    labels: dict[str, str]
    config: str | None
    encoding: str


@dataclass(frozen=True)
class Source:
    name: str | None
    split: str | None
    size: int | None = None


@dataclass(frozen=True)
class TaskOptions:
    name: str
    metric: str | None
    inputs: list[str]
    instructions: str | None


@dataclass(frozen=True)
class SearchChoices:
    optimizer: str
    budget: tuple[float | None, int | None, float | None]
    teacher: str | None
    embedder: str
    seed: int


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    if malformed := [text for text in given or [] if "=" not in text]:
        raise InputError(f"{option} got {malformed[0]!r}. Write two names with = between them.")
    return dict(text.rsplit("=", 1) for text in given or [])
