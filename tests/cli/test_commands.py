import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.examples import letters, reviews
from tunewright.cli.app import app

COMMAND = [sys.executable, "-m", "tunewright"]
OWN_CODE = """
import dspy
from typing import Literal
print("loading")

class Sides(dspy.Signature):
    letters: str = dspy.InputField()
    side: Literal["left", "right"] = dspy.OutputField()

class Program(dspy.Module):
    def __init__(self):
        self.decide = dspy.Predict(Sides)

    def forward(self, letters):
        return self.decide(letters=letters)

def same(gold, pred, trace=None):
    return gold.label == pred.side
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    write("rows.csv", letters(150))


def write(name, rows):
    Path(name).write_text("text,label\n" + "".join(f"{row.text},{row.label}\n" for row in rows))


@pytest.fixture
def run(tiny_lm):
    def invoke(line, stdin=None):
        model = [] if "--model" in line or not line.startswith("optimize") else ["--model", tiny_lm.name]
        return CliRunner().invoke(app, [*line.split(), *model, "--threads", "1"], input=stdin)

    return invoke


def test_the_main_job_on_the_real_model(real_path):
    arguments = ["optimize", "sentiment", "--model", real_path, "--train-size", "40", "--dev-size", "20"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=True)
    for expected in ("unoptimized", "Score (95% interval)", "exact McNemar test", "Saved to sentiment.json"):
        assert expected in done.stdout
    assert "model-written" in done.stderr
    assert "left" in done.stderr
    assert subprocess.check_output([*COMMAND, "predict", "sentiment.json", "Nice."]).split()[0] in (
        b"negative",
        b"positive",
    )


def test_optimize_then_evaluate_and_predict(run):
    result = json.loads(run("optimize classify --data rows.csv --json").stdout)
    assert (result["comparison"]["verdict"], result["train_rows"], result["optimized"]["rows"]) == ("better", 120, 30)
    scored = json.loads(run("evaluate classify.json --data rows.csv --rows out.csv --json").stdout)
    assert (scored["score"], scored["seen"]) == (result["optimized"]["score"], 120)
    assert len(Path("out.csv").read_text().splitlines()) == 31
    lines = run("predict classify.json", stdin="abcdeabcdeab\n\nvwxyzvwxyzvw\n").stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["left", "(error: The row is blank.)", "right"]
    assert run("evaluate classify.json --data rows.csv --rows classify.json").exit_code == 2
    Path("body.csv").write_text("body,label\nabcdeabcdeab,left\n")
    assert json.loads(run("evaluate classify.json --data body.csv --input body --json").stdout)["score"] == 100
    assert run("predict classify.json --data body.csv --input body").stdout.startswith("left")
    assert len(json.loads(run("predict classify.json --data rows.csv --json").stdout)) == 150
    partly = run(f"predict classify.json abc {'x' * 3000} --json")
    assert partly.exit_code == 1
    assert "tokens" in json.loads(partly.stdout)[1]["error"]
    assert "Saved to classify-2.json" in run("optimize classify --data rows.csv --optimizer LabeledFewShot").stdout


def test_an_own_module_and_metric(run):
    Path("own.py").write_text(OWN_CODE)
    own = "--data rows.csv --column text=letters --metric own.py:same --json"
    assert json.loads(run(f"optimize own.py:Program {own} --out a/b.json").stdout)["optimized"]["score"] > 90
    assert json.loads(run(f"evaluate a/b.json --program own.py:Program {own}").stdout)["score"] > 90
    assert "--program" in run("predict a/b.json abc").stderr


def test_a_dev_row_is_never_trained_on(run):
    write("dev.csv", letters(30))
    result = json.loads(run("optimize classify --data rows.csv --dev dev.csv --json").stdout)
    assert (result["train_rows"], result["optimized"]["rows"], result["optimized"]["seen"]) == (120, 30, 0)


def test_sentiment_takes_short_label_names_and_renamed_numbers(run):
    write("short.csv", reviews(20, rename={"positive": "pos", "negative": "0"}))
    result = json.loads(run("optimize sentiment --data short.csv --label 0=negative --json").stdout)
    assert list(result["optimized"]["confusion"]) == ["negative", "positive"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("optimize sentiment --model gone.gguf", "no model at gone.gguf"),
        ("optimize sentiment --model Owner/Repo", "write hf:Owner/Repo"),
        ("optimize sentiment --model rows.csv", "not a GGUF"),
        ("optimize sentiment --data gone.csv", "no file at gone.csv"),
        ("optimize sentiment --data empty.csv", "no rows"),
        ("optimize sentiment --data rows.csv", "'left' is not a sentiment"),
        ("optimize classify --data rows.csv --column text=body", "no column 'text'"),
        ("optimize classify --data rows.csv --column label=kind --column text", "two names"),
        ("optimize classify --data texts.csv", "no column 'label'"),
        ("optimize classify --data one.csv", "Every train row has the label 'left'"),
        ("optimize classify --data rows.csv --dev other.csv", "'negative' is in the dev rows but in no train row"),
        ("optimize classify --data rows.csv --dev rows.csv", "Every train row is also a dev row"),
        ("optimize classify --data rows.csv --out rows.csv", "not replaced"),
        ("optimize classify --data rows.csv --out rows.csv/a.json", "cannot be written"),
        ("optimize classify --data rows.csv --optimizer best", "no optimizer 'best'"),
        ("optimize classify --data rows.csv --max-seconds 0", "more than 0"),
        ("optimize classify", "--data"),
        ("optimize rows", "no task 'rows'"),
        ("optimize gone.py:Program --data rows.csv", "file.py:name"),
        ("evaluate rows.csv --data rows.csv", "not whole JSON"),
        ("predict gone.json hello", "cannot be read"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(run, line, cause):
    Path("empty.csv").touch()
    Path("texts.csv").write_text("text\na\nb\n")
    write("one.csv", letters(20)[::2])
    write("other.csv", reviews(4))
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert cause in message


def test_ctrl_c_ends_a_long_job_cleanly(real_path):
    write("long.csv", [row.copy(text=row.text * 300) for row in reviews(60)])
    command = [*COMMAND, "optimize", "sentiment", "--data", "long.csv", "--model", real_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        seen = b""
        while b"First rows" not in seen:
            seen += job.stderr.read1() or pytest.fail(seen.decode())
        job.send_signal(signal.SIGINT)
        _, errors = job.communicate(timeout=20)  # the whole job takes minutes
    assert job.returncode == 130
    assert b"Traceback" not in errors


def test_help_imports_nothing_heavy():
    code = "import sys, tunewright.cli.app; print({'dspy', 'numpy', 'llama_cpp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
