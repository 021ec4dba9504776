"""Demos, teachers and instructions for any program, on scripted models."""

import re

import dspy
import pytest

import tunewright as tw
from tests.support.examples import letters
from tests.support.scripted import scripted_lm
from tunewright.metrics import accuracy
from tunewright.optimizer.stock import NAMES, StockOptimizer

WORDS = [dspy.Example(question=f"word{n}", answer=f"WORD{n}!").with_inputs("question") for n in range(120)]


class Shout(dspy.Module):
    def __init__(self):
        self.upper = dspy.Predict("question -> loud")
        self.finish = dspy.Predict("loud -> answer")

    def forward(self, question):
        return self.finish(loud=self.upper(question=question).loud)


def asked(request):
    return re.search(r"<(\w+)>\s*(.*?)\s*</", request.messages[-1].text).groups()


def pupil(knows):
    """Does a step rightly if `knows(request, text)`."""

    def answer(request):
        field, text = asked(request)
        if field == "question":
            return {"loud": text.upper() if knows(request, text) else text}
        return {"answer": text + "!" * knows(request, text)}

    return scripted_lm(answer)


def has_demos(request):
    return len(request.messages) > 1


def exact(gold, pred, trace=None):
    return gold.answer == pred.answer


def compiled(metric=exact, **options):
    optimizer = tw.Optimizer(metric, options=tw.SearchOptions(**options), display_progress=False)
    return optimizer.compile(Shout(), trainset=WORDS[:100])


def test_both_predictors_learn_from_the_programs_own_successes():
    dspy.configure(lm=pupil(lambda request, text: has_demos(request) or int(text[4:]) % 3 == 0))
    best = compiled()
    assert "bootstrapped" in best.report.winner
    assert best.report.gain_proven
    assert tw.Evaluate(WORDS[100:], exact)(best).score == 100


def test_a_poor_graded_trace_is_no_demo():
    dspy.configure(lm=pupil(lambda request, text: False))

    def graded(gold, pred, trace=None):
        return 1.0 if exact(gold, pred) else 0.3

    assert not any("bootstrapped" in line.name for line in compiled(graded).report.candidates)
    assert any("bootstrapped" in line.name for line in compiled(graded, threshold=0.2).report.candidates)


def test_a_teacher_supplies_the_traces_that_the_student_cannot():
    dspy.configure(lm=pupil(lambda request, text: has_demos(request) and "WORD" in request.messages[1].text))
    assert compiled().report.winner == "plain"
    best = compiled(teacher=pupil(lambda request, text: True))
    assert tw.Evaluate(WORDS[100:], exact)(best).score == 100
    assert best.upper.lm is None


def test_a_teacher_writes_instructions_from_the_metrics_feedback():
    dspy.configure(lm=pupil(lambda request, text: text.startswith("WORD") or "Use capitals" in request.system))

    def writer(request):
        return "```\nUse capitals.\n```" if "too quiet" in request.messages[-1].text else "no idea"

    def with_feedback(gold, pred, trace=None):
        return dspy.Prediction(score=exact(gold, pred), feedback="too quiet")

    best = compiled(with_feedback, teacher=scripted_lm(writer), demo_tokens=0)
    assert best.upper.signature.instructions == "Use capitals."
    assert [step.name for step in best.report.steps] == ["plain", "+ instructions"]


def test_a_perfect_program_is_left_alone_at_the_cost_of_less_than_one_pass():
    dspy.configure(lm=pupil(lambda request, text: True))
    best = compiled()
    assert (best.report.winner, best.upper.demos) == ("plain", [])
    assert best.report.rows_run < 100


def test_nearest_demos_come_in_for_many_labels_and_survive_saving(tmp_path):
    topics = [a + b + a + b for a in "bcdfgh" for b in "aeiou"]
    rows = [
        dspy.Example(text=f"{topic} {n}", label=topic[::-1]).with_inputs("text") for n in range(8) for topic in topics
    ]

    def copycat(request):
        pairs = zip(request.messages[:-1:2], request.messages[1::2], strict=True)
        topic = asked(request)[1].split()[0]
        assert asked(request)[1] + "\n" not in "".join(message.text for message in request.messages[:-1])
        return next((answer.text for question, answer in pairs if topic in question.text), "<label>?</label>")

    tw.configure(scripted_lm(copycat))
    optimizer = tw.Optimizer(accuracy, budget=tw.Budget(tokens=10**6), options=tw.SearchOptions(demo_tokens=200))
    best = optimizer.compile(dspy.Predict("text -> label"), trainset=rows[:210])
    assert "nearest" in best.report.winner
    tw.save(best, tmp_path / "best.json")
    assert tw.Evaluate(rows[210:], accuracy)(tw.load(tmp_path / "best.json")).score == 100


def test_money_that_cannot_be_counted_is_refused():
    dspy.configure(lm=pupil(lambda request, text: True))
    with pytest.raises(tw.InputError, match="no price"):
        tw.Optimizer(exact, budget=tw.Budget(dollars=1)).compile(Shout(), trainset=WORDS)


@pytest.mark.parametrize("name", NAMES)
def test_dspys_optimizers_run_on_our_engine(tiny_path, name):
    tw.configure(tiny_path(context=16384), max_tokens=8, resources=tw.Resources(context=16384))
    best = StockOptimizer(name, accuracy).compile(tw.tasks.Classify(["left", "right"]), trainset=letters(8))
    run = tw.Evaluate(letters(12), accuracy)(best)
    assert (run.seen, len(run.rows), run.failures) == (8, 4, [])
