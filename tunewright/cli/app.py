"""The commands. Each gathers its options, and imports its work only when run, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from tunewright import __version__
from tunewright.cli import options as o
from tunewright.cli.output import reporting

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
Saved = Annotated[Path, typer.Argument(help="A program saved by optimize or tw.save.", show_default=False)]


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Turn labelled examples into a better DSPy program, and see whether it is better."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command()
def optimize(
    task: Annotated[str, typer.Argument(help="sentiment, classify, or your own module as file.py:Program.")],
    out: Annotated[
        Path | None, typer.Option(help="Where to save. A new file named after the task, unless set.")
    ] = None,
    metric: o.Metric = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    data: o.Data = None,
    dev: o.Dev = None,
    inputs: o.Inputs = None,
    columns: o.Columns = None,
    labels: o.Labels = None,
    split: o.Split = None,
    dev_split: o.DevSplit = None,
    config: o.Config = None,
    encoding: o.Encoding = "utf-8",
    train_size: o.TrainSize = None,
    dev_size: o.DevSize = None,
    model: o.Model = None,
    api_base: o.ApiBase = None,
    api_key: o.ApiKey = None,
    context: o.ContextSize = None,
    threads: o.Threads = None,
    no_cache: o.NoCache = False,
    optimizer: o.OptimizerName = "tunewright",
    seconds: o.Seconds = None,
    tokens: o.Tokens = None,
    dollars: o.Dollars = None,
    teacher: o.Teacher = None,
    embedder: o.Embedder = "auto",
    instructions: o.Instructions = None,
) -> None:
    """Compile a program on train rows, compare it with the plain one on dev rows, and save it."""
    with reporting(as_json) as output:
        from tunewright.cli.optimize import optimize_task
        from tunewright.cli.problem import read_problem

        reading = o.ReadOptions(o.pairs(columns, "--column"), o.pairs(labels, "--label"), config, encoding)
        sources = o.Source(data, split, train_size), o.Source(dev, dev_split, dev_size)
        problem = read_problem(o.TaskOptions(task, metric, inputs or [], instructions), *sources, reading, seed)
        search = o.SearchChoices(optimizer, (seconds, tokens, dollars), teacher, embedder, seed)
        optimize_task(
            problem, o.ModelOptions(model, api_base, api_key, context, threads, no_cache), search, out, output
        )


@app.command()
def evaluate(
    saved: Saved,
    program: o.Program = None,
    metric: o.Metric = None,
    rows: Annotated[Path | None, typer.Option(help="Also write every row to this .csv or .json file.")] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    data: o.Data = None,
    inputs: o.Inputs = None,
    columns: o.Columns = None,
    labels: o.Labels = None,
    split: o.Split = None,
    config: o.Config = None,
    encoding: o.Encoding = "utf-8",
    limit: o.Limit = None,
    model: o.Model = None,
    api_base: o.ApiBase = None,
    api_key: o.ApiKey = None,
    context: o.ContextSize = None,
    threads: o.Threads = None,
    no_cache: o.NoCache = False,
) -> None:
    """Score a saved program on labelled rows."""
    with reporting(as_json) as output:
        from tunewright.cli.saved import SavedProgram

        reading = o.ReadOptions(o.pairs(columns, "--column"), o.pairs(labels, "--label"), config, encoding)
        loaded = SavedProgram(
            saved, program, inputs, reading, o.ModelOptions(model, api_base, api_key, context, threads, no_cache)
        )
        loaded.evaluate(o.Source(data, split, limit), metric, seed, rows, output)


@app.command()
def predict(
    saved: Saved,
    texts: Annotated[
        list[str] | None,
        typer.Argument(
            help="Texts, or NAME=VALUE for each of several inputs. Else --data, or lines of standard input."
        ),
    ] = None,
    program: o.Program = None,
    as_json: o.Json = False,
    data: o.Data = None,
    inputs: o.Inputs = None,
    columns: o.Columns = None,
    split: o.Split = None,
    config: o.Config = None,
    encoding: o.Encoding = "utf-8",
    model: o.Model = None,
    api_base: o.ApiBase = None,
    api_key: o.ApiKey = None,
    context: o.ContextSize = None,
    threads: o.Threads = None,
    no_cache: o.NoCache = False,
) -> None:
    """Run a saved program on new inputs."""
    with reporting(as_json) as output:
        from tunewright.cli.saved import SavedProgram

        reading = o.ReadOptions(o.pairs(columns, "--column"), {}, config, encoding)
        loaded = SavedProgram(
            saved, program, inputs, reading, o.ModelOptions(model, api_base, api_key, context, threads, no_cache)
        )
        loaded.predict(texts or [], o.Source(data, split), output)
