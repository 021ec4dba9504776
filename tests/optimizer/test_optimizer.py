"""Label tasks, on a model with random weights and on the real one."""

import _thread
import itertools
import json
import math
from collections import Counter

import dspy
import pytest

import tunewright as tw
from tests.support.examples import example, letters, reviews
from tunewright.errors import DataError, EvaluationError
from tunewright.metrics import accuracy


def student(*extra):
    return tw.tasks.Classify(["left", "right", *extra])


def compiled(train, metric=accuracy, program=None, **options):
    return tw.Optimizer(metric, display_progress=False, **options).compile(program or student(), trainset=train)


def test_a_readout_learns_what_the_prompt_cannot_and_the_gain_is_proven(tiny):
    plain = student()
    best = compiled(letters(120), program=plain)
    assert best.report.gain_proven
    assert best.report.winner.endswith("readout")
    assert tw.Evaluate(letters(60, seed=1), accuracy)(best).score > 95
    assert (type(plain.classify), plain.classify.demos) == (dspy.Predict, [])
    assert tw.Evaluate(letters(130), accuracy)(best).seen == 120
    assert [line.name for line in best.report.yardsticks] == ["majority class", "bag of words"]
    assert "not earning its cost" in str(best.report)
    assert json.loads(json.dumps(best.report.to_dict()))["check"]["rows"] == 24


def test_the_real_model_learns_labels_whose_names_mean_nothing(real):
    rows = reviews(100, rename={"positive": "left", "negative": "right"})
    best = compiled(rows[:60])
    evaluate = tw.Evaluate(rows[60:], accuracy)
    assert tw.compare(evaluate(student()), evaluate(best)).verdict == "better"


def test_the_same_seed_gives_the_same_file_without_a_cache(tmp_path, tiny_path):
    for name, threads in (("a", 1), ("b", 2)):  # two engines, each starting empty
        tw.configure(tiny_path(), cache=False, resources=tw.Resources(threads=1, context=2000 + threads))
        tw.save(compiled(letters(100), seed=3), tmp_path / name)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


def test_noise_is_not_claimed_as_a_gain(tiny):
    reports = [compiled(letters(60, seed, noise=True), seed=seed).report for seed in range(20)]
    assert sum(report.gain_proven for report in reports) <= 1
    assert sum(report.winner == "plain" for report in reports) >= 5


@pytest.mark.parametrize(("repeats", "passes"), [(1, 5), (15, 2)])
def test_without_a_budget_it_costs_five_plain_evaluations_or_two_on_long_texts(tiny, repeats, passes):
    train = [example(row.text * repeats, row.label) for row in letters(200, noise=True)]
    plain = tw.Evaluate(train, accuracy)(student()).to_dict()["tokens"]
    report = compiled(train).report
    assert len(report.candidates) > 1
    assert report.tokens <= passes * plain


def test_demos_are_balanced_fit_the_context_and_are_never_scored(tiny_path):
    tw.configure(tiny_path(), cache=False, resources=tw.Resources(context=512, threads=1))
    prompts = []

    @tw.metrics.needs_trace
    def watching(gold, pred, trace=None):
        prompts.append((gold.text, trace[-1][0].demos))
        return accuracy(gold, pred)

    report = compiled(
        [*letters(100, noise=True), example("a" * 150, "left")], watching, budget=tw.Budget(tokens=60000)
    ).report
    assert not any("failed" in note for note in report.notes)
    assert any(demos for _, demos in prompts)
    for text, demos in prompts:
        assert text not in [demo.text for demo in demos]
        counts = Counter(demo.label for demo in demos)
        assert abs(counts["left"] - counts["right"]) <= 1


def test_a_mislabelled_row_is_pointed_out(tiny):
    rows = letters(60)
    rows[4] = example(rows[4].text, "right")
    optimizer = tw.Optimizer(accuracy)
    optimizer.compile(student(), trainset=rows, valset=letters(20, seed=5))
    assert optimizer.report.suspects[0].inputs == rows[4].text
    assert optimizer.report.check.rows == 20


def test_a_metric_that_knows_the_datas_numbers_is_enough(tiny):
    def metric(gold, pred, trace=None):
        return 0.9 * (["left", "right"][gold.label] == pred.label)

    rows = [example(row.text, number % 2) for number, row in enumerate(letters(100))]
    assert tw.Evaluate(rows[80:], metric)(compiled(rows[:80], metric)).score > 80


def test_many_labels_are_read_out_without_being_scored(tiny):
    alphabets = ["".join(pair) for pair in itertools.combinations("abcdefg", 2)][:18]
    rows = [
        example(f"{alphabet * 8}{number}", f"kind {alphabet}") for number in range(10, 24) for alphabet in alphabets
    ]
    plain = tw.tasks.Classify([f"kind {alphabet}" for alphabet in alphabets])
    best = compiled(rows[:216], program=plain)
    before, after = (tw.Evaluate(rows[216:], accuracy)(program) for program in (plain, best))
    assert after.score > 90
    assert best.report.gain_proven
    assert after.to_dict()["tokens"] < before.to_dict()["tokens"] + 600


@pytest.mark.parametrize("size", [2, 3, 10])
def test_a_handful_of_rows_gives_a_program_and_no_claim(tiny, size):
    best = compiled(letters(size))
    assert best(text="abc").label in ("left", "right")
    assert not best.report.gain_proven


def test_rare_and_absent_labels_are_named(tiny):
    best = compiled([*letters(60), example("12345", "rare")], program=student("rare", "absent"))
    assert "never be predicted: rare, absent" in best.report.notes[0]
    assert tw.Evaluate(letters(40, seed=1), accuracy)(best).score > 90


def test_95_to_5_still_finds_the_rare_label(tiny):
    rows = letters(380)
    best = compiled(rows[0::2] + rows[1:20:2])
    assert tw.Evaluate(letters(60, seed=1), accuracy)(best).labels.per_class["right"].recall > 80


def test_bad_train_sets_and_metrics_name_their_cause(tiny):
    with pytest.raises(DataError, match="Every train row has the label 'left'"):
        compiled(letters(20)[::2])
    with pytest.raises(DataError, match="'middle' is not one of"):
        compiled([*letters(20), example("m", "middle")])
    with pytest.raises(DataError, match="0 different rows"):
        compiled([])
    with pytest.raises(DataError, match="with_inputs"):
        compiled([dspy.Example(text="a", label="left")])
    with pytest.raises(EvaluationError, match="returned nan"):
        compiled(letters(20), lambda gold, pred: math.nan)
    flaky = compiled(letters(80), lambda gold, pred: accuracy(gold, pred) / (gold.text[0] != "a"))
    assert "ZeroDivisionError" in flaky.report.notes[0]


@pytest.mark.parametrize("tokens", [1, 500, 3000, 12000])
def test_a_token_budget_is_kept(tiny, tokens):
    report = compiled(letters(200), budget=tw.Budget(tokens=tokens)).report
    assert report.tokens <= max(1.05 * tokens, 150)  # one row shows what a row costs
    assert report.gain_proven or report.stopped == "budget"
    assert tokens > 500 or "budget ran out" in str(report)


def test_a_time_budget_that_allows_nothing_keeps_the_plain_program(tiny):
    report = compiled(letters(50), budget=tw.Budget(seconds=1e-9)).report
    assert (report.winner, report.stopped) == ("plain", "budget")


def test_ctrl_c_keeps_the_best_so_far_and_a_rerun_does_not_pay_again(tiny_path):
    lm = tw.configure(tiny_path(), resources=tw.Resources(threads=1))
    calls = itertools.count()

    def interrupting(gold, pred):
        if next(calls) == 60:
            _thread.interrupt_main()
        return accuracy(gold, pred)

    partial = compiled(letters(300), interrupting)
    assert (partial.report.stopped, partial.report.gain_proven) == ("interrupted", False)
    assert tw.Evaluate(letters(40, seed=1), accuracy)(partial).score > 90
    whole = compiled(letters(300))
    evaluated = lm.local.scheduler.tokens_evaluated
    assert compiled(letters(300)).report.winner == whole.report.winner
    assert lm.local.scheduler.tokens_evaluated == evaluated


def test_an_earlier_fit_is_kept_unless_it_is_matched_and_a_frozen_one_always(tiny, tiny_path):
    class Wrapper(dspy.Module):
        def __init__(self, inner):
            self.note, self.inner = dspy.Predict("text -> note"), inner

        def forward(self, text):
            self.note(text=text)
            return self.inner(text=text)

    first, evaluate = compiled(letters(60)), tw.Evaluate(letters(30, seed=9), accuracy)
    assert evaluate(compiled(letters(4, seed=1), program=first)).score > 90
    assert evaluate(compiled(letters(12, seed=1), program=Wrapper(first))).score > 90
    with dspy.context(lm=tw.LM(tiny_path(seed=7), cache=False)):
        assert evaluate(compiled(letters(60), program=first)).score > 90


def test_the_report_says_why_nothing_could_be_fitted(tiny):
    program = dspy.Predict("text -> label: Literal['left', 'right'], why")
    assert "last output" in compiled(letters(12), program=program).report.notes[0]


def test_a_constant_last_output_does_not_stop_the_others_being_learned(tiny):
    program = dspy.Predict("text -> label: Literal['left', 'right'], spam: bool")
    assert compiled([row.copy(spam=False) for row in letters(40)], program=program).report.stopped is None
