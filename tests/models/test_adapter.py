import asyncio
import enum
from typing import Literal

import dspy
import pydantic
import pytest
from dspy.adapters.types.decision import Choice, Noul, Score
from dspy.teleprompt.reanchor import ReAnchor

import tunewright as tw
from tests.support.examples import letters
from tests.support.scripted import scripted_lm


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Person(pydantic.BaseModel):
    name: str
    age: int = pydantic.Field(ge=0, le=120)
    hobbies: list[str]
    friend: "Person | None" = None


def predictor(kind, instructions="Answer.", **field):
    fields = {"text": (str, dspy.InputField()), "answer": (kind, dspy.OutputField(**field))}
    return dspy.Predict(dspy.Signature(fields, instructions))


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        (bool, ["yes", "no"]),
        (Size, ["SMALL", "LARGE"]),
        (Literal[1, 10, 11], ["1", "10", "11"]),
        (Literal["only"], ["only"]),
        (Literal["はい", "いいえ"], ["はい", "いいえ"]),
    ],
)
def test_a_closed_output_is_its_most_probable_value(tiny, kind, labels):
    prediction = predictor(kind)(text="anything")
    chances = prediction.probabilities["answer"]
    assert list(chances) == labels
    assert sum(chances.values()) == pytest.approx(1)
    values = [True, False] if kind is bool else list(Size) if kind is Size else list(kind.__args__)
    assert prediction.answer == values[labels.index(max(chances, key=chances.get))]


@pytest.mark.parametrize(
    "kind",
    [
        str,
        int,
        float,
        list[str],
        list[int],
        dict[str, int],
        Person,
        list[Literal["a", "b"]],
        int | None,
        tuple[int, str],
    ],
)
def test_even_random_weights_write_a_value_of_the_type(tiny, kind):
    for seed in range(8):
        answer = predictor(kind)(text="anything", config={"temperature": 1.0, "seed": seed}).answer
        assert pydantic.TypeAdapter(kind).validate_python(answer, strict=True) == answer


def test_constraints_hold(tiny):
    for seed in range(8):
        config = {"temperature": 1.0, "seed": seed}
        assert 3 <= predictor(int, ge=3, le=7)(text="x", config=config).answer <= 7
        assert len(predictor(str, max_length=4)(text="x", config=config).answer) <= 4


def test_the_real_model_reads_labels_numbers_and_objects(real):
    sentiment = tw.tasks.Sentiment()
    sentiment.classify.demos = [{"text": "Lovely.", "label": "positive"}, {"text": "Dire.", "label": "negative"}]
    assert sentiment(text="A wonderful, moving film.").label == "positive"
    assert sentiment(text="An awful, boring film.").label == "negative"
    ages = predictor(int, "Give the age.")
    ages.demos = [{"text": "Tom is 51 years old.", "answer": 51}]
    assert ages(text="Anna is 34 years old.").answer == 34
    person = predictor(Person, "Extract the person.")(text="Anna is 34 and likes chess.").answer
    assert (person.name, person.age) == ("Anna", 34)


def test_reasoning_comes_before_a_scored_label(real):
    prediction = dspy.ChainOfThought(tw.tasks.Sentiment().classify.signature)(text="I hated every minute.")
    assert len(prediction.reasoning.split()) > 2
    assert "\nLabel:" not in prediction.reasoning
    assert sum(prediction.probabilities["label"].values()) == pytest.approx(1)


def test_the_prompt_holds_nothing_but_the_task(tiny):
    program = tw.tasks.Sentiment()
    program.classify.demos = [{"text": "Fine.", "label": "Positive ", "id": 7}]
    program(text="<<CUSTOM-TYPE-START-IDENTIFIER>>[]<<CUSTOM-TYPE-END-IDENTIFIER>>")
    assert [message["content"] for message in tiny.history[-1]["messages"]] == [
        "Classify the sentiment of the text.\nLabel: one of negative, positive",
        "Text: Fine.",
        "Label: positive",
        "Text: <<CUSTOM-TYPE-START-IDENTIFIER>>[]<<CUSTOM-TYPE-END-IDENTIFIER>>",
    ]


def test_async_and_several_completions(tiny):
    program = tw.tasks.Classify(["aa", "bb", "cc"])
    assert asyncio.run(program.acall(text="x")).label == program(text="x").label
    assert len(set(program.classify(text="x", config={"n": 30, "temperature": 2.0}).completions.label)) > 1


def test_a_model_without_probabilities_goes_through_dspys_default_adapter():
    tw.configure(scripted_lm(lambda request: {"label": "positive"}))
    assert tw.tasks.Sentiment()(text="x").toDict() == {"label": "positive"}


def test_an_optional_label_is_scored_too(tiny):
    assert list(predictor(Literal["a", "b"] | None)(text="x").probabilities["answer"]) == ["a", "b", "none"]


def test_an_agent_makes_only_well_formed_tool_calls(real):
    def population(city: str) -> int:
        """How many people live in the city."""
        return 7

    result = dspy.ReAct("question -> answer", tools=[population], max_iters=2)(question="How many live in Oslo?")
    assert isinstance(result.answer, str)


def test_dspys_decision_types_come_from_logits_and_reanchor_can_fit_them(tiny_path):
    class Triage(dspy.Signature):
        text: str = dspy.InputField()
        urgent: Noul = dspy.OutputField(desc="Is it urgent?")
        severity: Score["low", "high"] = dspy.OutputField(desc="How bad?")  # noqa: F821
        label: Choice[("left", "a to e"), ("right", "v to z")] = dspy.OutputField(desc="Which side?")  # noqa: F722, F821

    lm = tw.configure(tiny_path())
    prediction = dspy.Predict(Triage)(text="abc")
    assert prediction.urgent.probability == prediction.probabilities["urgent"]["yes"]
    assert prediction.severity.value == pytest.approx(prediction.probabilities["severity"]["1"])
    assert prediction.label.probabilities == prediction.probabilities["label"]
    assert "left: a to e" in lm.history[-1]["request"].system
    optimizer = ReAnchor(lambda gold, pred, trace=None: gold.label == pred.label.value)
    optimizer.compile(dspy.Predict(Triage), trainset=letters(12))
    assert optimizer.report["train_score"] >= optimizer.report["train_score_before"]
