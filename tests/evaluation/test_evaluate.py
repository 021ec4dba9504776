import csv
import json
import math
import threading

import dspy
import pytest
from sklearn import metrics

import tunewright as tw
from tests.support.examples import example, letters, reviews
from tests.support.scripted import scripted_lm
from tunewright.errors import DataError, EvaluationError

ROWS = [example(str(number), "even" if number % 2 == 0 else "odd") for number in range(10)]


def always_even(text):
    return dspy.Prediction(label="even")


def test_it_takes_dspys_arguments_and_gives_dspys_score_and_results():
    arguments = {"devset": ROWS, "metric": tw.metrics.accuracy, "num_threads": 3, "display_progress": True}
    arguments |= {"display_table": 2, "max_errors": 5, "provide_traceback": True, "failure_score": 0.0, "timeout": 9}
    ours, theirs = tw.Evaluate(**arguments)(always_even), dspy.Evaluate(**arguments)(always_even)
    assert (ours.score, ours.results) == (theirs.score, theirs.results)
    assert ours.interval == pytest.approx((18.7, 81.3), abs=0.1)
    with pytest.raises(TypeError, match="num_thread"):
        tw.Evaluate(devset=ROWS, num_thread=3)


def test_rows_run_at_the_same_time_under_the_callers_settings():
    barrier, lm = threading.Barrier(5, timeout=5), scripted_lm(str)

    def program(text):
        barrier.wait()
        return dspy.settings.lm

    with dspy.context(lm=lm):
        assert tw.Evaluate(ROWS, lambda gold, pred: pred is lm, num_threads=5)(program).score == 100


def test_program_errors_metric_errors_and_wrong_answers_are_three_things():
    def program(text):
        return dspy.Prediction(label="even", value=1 / int(text))

    def metric(gold, pred):
        return {"1": math.nan, "2": None, "3": "1"}.get(gold.text, gold.label == pred.label)

    run = tw.Evaluate(ROWS, metric)(program)
    assert run.counts == {"right": 3, "wrong": 3, "program_errors": 1, "metric_errors": 3}
    assert run.score == 30
    assert (run.failures[0].kind, run.failures[0].example) == ("program", ROWS[0])
    assert "ZeroDivisionError" in str(run)
    assert "returned nan" in str(run)
    with pytest.raises(EvaluationError, match="max_errors=2"):
        tw.Evaluate(ROWS, metric, max_errors=2)(program)


def test_failing_does_not_pay_when_scores_are_negative():
    assert tw.Evaluate(ROWS, lambda gold, pred: -2)(lambda text: 1 / int(text)).score == -200


def test_when_everything_fails_the_first_cause_is_raised():
    with pytest.raises(EvaluationError, match=r"All 10 rows failed.*KeyError: '0'") as raised:
        tw.Evaluate(ROWS, tw.metrics.accuracy)(lambda text: {}[text])
    assert isinstance(raised.value.__cause__, KeyError)


def test_a_metric_gets_its_rows_trace_only_if_it_asks():
    tw.configure(scripted_lm(lambda request: {"why": request.messages[-1].text.split()[1], "label": "even"}))
    program = dspy.Predict("text -> why, label")

    def reasoned(gold, pred, trace):
        ((_, inputs, outputs),) = trace
        return dspy.Prediction(score=inputs["text"] == outputs.why == gold.text, feedback="fine")

    marked = tw.metrics.needs_trace(lambda gold, pred, trace=None: len(trace) == 1)
    for metric in (reasoned, marked, lambda gold, pred, trace=None: trace is None, lambda g, p, t, name, part: bool(t)):
        assert tw.Evaluate(ROWS, metric)(program).score == 100
    assert tw.Evaluate(ROWS, reasoned)(program).rows[0].reason == "fine"


def test_label_figures_agree_with_scikit_learn():
    answers = {"0": "odd", "1": "odd", "2": "other", "3": "odd", "5": "no such label"}
    tw.configure(scripted_lm(lambda request: {"label": answers.get(request.messages[-1].text.split()[1], "even")}))
    run = tw.Evaluate(ROWS, tw.metrics.accuracy)(tw.tasks.Classify(["even", "odd", "other"]))
    true, given = [row.label for row in ROWS], [prediction.get("label", "-") for _, prediction, _ in run.results]
    expected = metrics.f1_score(true, given, labels=["even", "odd", "other"], average="macro", zero_division=0)
    assert run.labels.macro_f1 == pytest.approx(100 * expected)
    assert run.labels.confusion["odd"] == {"even": 2, "odd": 2, "other": 0, "(failed)": 1}
    assert (run.labels.per_class["even"].precision, run.labels.per_class["odd"].recall) == (60, 40)
    assert json.loads(json.dumps(run.to_dict()))["confusion"] == run.labels.confusion


def test_an_overlong_row_fails_alone_with_its_token_count(tiny):
    run = tw.Evaluate([*letters(5), example("x" * 3000, "left")], tw.metrics.accuracy)(
        tw.tasks.Classify(["left", "right"])
    )
    (failure,) = run.failures
    assert "has 3,0" in failure.message


def test_labels_that_the_program_cannot_give_are_an_error_and_not_a_zero(tiny):
    with pytest.raises(DataError, match="'pos' is not one of"):
        tw.Evaluate(reviews(4, rename={"positive": "pos", "negative": "neg"}), tw.metrics.accuracy)(
            tw.tasks.Sentiment()
        )


def test_rows_that_the_program_was_shown_do_not_count():
    tw.configure(scripted_lm(lambda request: {"label": "even"}))
    program = dspy.LabeledFewShot().compile(dspy.Predict("text -> label"), trainset=ROWS[0:8:2])
    run = tw.Evaluate(ROWS, tw.metrics.accuracy)(program)
    assert (run.seen, len(run.rows), len(run.results), run.score) == (4, 6, 10, 16.67)
    assert tw.compare(tw.Evaluate(ROWS, tw.metrics.accuracy)(always_even), run).rows == 6
    assert "trained on all" in str(tw.Evaluate(ROWS[0:8:2], tw.metrics.accuracy)(program))


def test_users_text_stays_text_in_files_terminals_and_notebooks(tmp_path):
    text = "=1+1 <script>[red]\x1b[2J"
    rows, files = [example(text, "even")], {"save_as_csv": tmp_path / "a.csv", "save_as_json": tmp_path / "a.json"}
    right = tw.Evaluate(rows, tw.metrics.accuracy, **files)(always_even)
    assert list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))[1][0] == "'" + text
    assert json.loads((tmp_path / "a.json").read_text())[0]["text"] == text
    comparison = tw.compare(right, tw.Evaluate(rows, lambda gold, pred: 0)(always_even))
    assert "<script>[red]\ufffd" in str(comparison)
    assert "&lt;script&gt;" in comparison._repr_html_()
