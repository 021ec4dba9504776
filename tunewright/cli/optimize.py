"""The main job: compile, save, score both programs, and compare."""

import itertools
from pathlib import Path
from typing import Any

import typer

from tunewright.cli.loading import use_model
from tunewright.cli.options import ModelOptions, SearchChoices
from tunewright.cli.output import INTERRUPTED, Output
from tunewright.cli.problem import Problem
from tunewright.errors import InputError
from tunewright.evaluation.comparison import compare
from tunewright.evaluation.evaluate import Evaluate
from tunewright.files import check_writable
from tunewright.models.lm import LM, name_of
from tunewright.models.locate import DEFAULT_MODEL
from tunewright.optimizer.budget import Budget
from tunewright.optimizer.optimizer import Optimizer
from tunewright.optimizer.options import SearchOptions
from tunewright.optimizer.stock import StockOptimizer, stock_name
from tunewright.programs.saving import read_document, save
from tunewright.report.blocks import Block, Table, as_text, percent


def optimize_task(
    problem: Problem, model: ModelOptions, search: SearchChoices, out: Path | None, output: Output
) -> None:
    path = _destination(out, problem.name)
    optimizer = _optimizer(problem, search, cache=not model.no_cache)
    lm = use_model(model, DEFAULT_MODEL)
    output.note(
        f"{len(problem.train):,} train and {len(problem.dev):,} dev rows from {problem.origin}, on {name_of(lm)}"
    )
    best = optimizer.compile(problem.program, trainset=problem.train)
    report = getattr(optimizer, "report", None)
    values = {
        "program": str(path),
        "model": name_of(lm),
        "train_rows": len(problem.train),
        "report": report and report.to_dict(),
    }
    if report and report.stopped == "interrupted":
        if improved := report.winner != "plain":  # an earlier result is not replaced with nothing
            save(best, path)
        saved = f"Saved the best so far to {path}." if improved else "Nothing was saved."
        output.result(as_text([report.summary(), saved]), {**values, "program": str(path) if improved else None})
        raise typer.Exit(INTERRUPTED)
    save(best, path)

    evaluate = Evaluate(problem.dev, problem.metric, display_progress=True)
    plain = evaluate(problem.program)
    optimized = plain if report and report.winner == "plain" else evaluate(best)
    comparison = compare(plain, optimized)
    runs = {"unoptimized": plain, "optimized": optimized}
    scores = [[name, percent(run.score, run.interval), run.outcomes()] for name, run in runs.items()]
    blocks: list[Block] = [
        *(report.blocks() if report else []),
        *(optimized.labels.blocks() if optimized.labels else []),
        *comparison.changed_rows(),
        *(optimized.caveats() or plain.caveats()),
        Table(f"On {len(optimized.rows):,} dev rows", ["Program", "Score (95% interval)", "Rows"], scores),
        comparison.explain("the optimized program", "the unoptimized one"),
        f"Saved to {path}",
    ]
    figures = {name: run.to_dict() for name, run in runs.items()}
    output.result(as_text(blocks), {**values, **figures, "comparison": comparison.to_dict()})


def _optimizer(problem: Problem, search: SearchChoices, cache: bool) -> Any:
    budget, ours = Budget(*search.budget), search.optimizer.lower() == "tunewright"
    name = None if ours else stock_name(search.optimizer)
    if name and budget != Budget():
        raise InputError(f"{name} takes no budget. Leave the budget out, or use the default optimizer.")
    teacher = LM(search.teacher, cache=cache) if search.teacher else None
    if name:
        return StockOptimizer(name, problem.metric, search.seed, teacher)
    options = SearchOptions(teacher=teacher, embedder=None if search.embedder == "none" else search.embedder)
    return Optimizer(problem.metric, budget=budget, seed=search.seed, options=options)


def _destination(out: Path | None, name: str) -> Path:
    """Checked before the long work. Only a saved program that was named is ever replaced."""
    if out is None:
        names = (Path(f"{name}.json" if number == 1 else f"{name}-{number}.json") for number in itertools.count(1))
        out = next(path for path in names if not path.exists())
    check_writable(out)
    if out.exists() and out.stat().st_size:
        try:
            read_document(out)
        except InputError:
            raise InputError(
                f"{out} exists and is not a saved program, so it is not replaced. Choose another --out."
            ) from None
    return out
