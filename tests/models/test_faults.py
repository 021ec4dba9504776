"""What a hosted model's faults do to a run."""

import asyncio
import threading
import time

import dspy
import pytest

import tunewright as tw
from tests.support.examples import reviews
from tests.support.scripted import chat_server, completion, reply

SLOW_DOWN = 429, {"error": {"message": "slow down"}}, {"Retry-After": "0.05"}


def evaluate(rows, **options):
    return tw.Evaluate(reviews(rows), tw.metrics.accuracy, **options)(tw.tasks.Sentiment())


def test_under_429s_fewer_calls_go_at_once_and_no_row_is_lost():
    room = threading.Semaphore(2)

    def answer(body):
        if not room.acquire(blocking=False):
            return SLOW_DOWN
        time.sleep(0.02)
        room.release()
        return reply(label="positive")

    with chat_server(answer) as (url, received):
        lm = tw.configure(dspy.LM("openai/m", api_base=url, api_key="k", model_type="chat"))
        assert not evaluate(60, num_threads=16).failures
    assert len(received) < 110
    assert len(lm.history) == 60


def test_retry_after_is_waited_out_in_async_calls_too():
    times = []

    def answer(body):
        times.append(time.monotonic())
        return reply(label="positive") if len(times) > 1 else (*SLOW_DOWN[:2], {"Retry-After": "0.3"})

    with chat_server(answer) as (url, _):
        tw.configure("openai/m", api_base=url)
        assert asyncio.run(tw.tasks.Sentiment().acall(text="x")).label == "positive"
    assert times[1] - times[0] >= 0.3


def test_endless_429s_end_the_run():
    with chat_server(lambda body: SLOW_DOWN) as (url, _):
        tw.configure("openai/m", api_base=url)
        with pytest.raises(tw.EvaluationError, match="slow down"):
            evaluate(50, num_threads=4)


def test_a_server_that_dies_stops_the_run_and_finished_rows_are_not_paid_for_again():
    alive = [10]

    def answer(body):
        alive[0] -= 1
        return reply(label="positive") if alive[0] >= 0 else None

    with chat_server(answer) as (url, received):
        tw.configure("openai/m", api_base=url, num_retries=0)
        with pytest.raises(tw.EvaluationError, match="stopped answering") as stop:
            evaluate(100, num_threads=1)
        assert sum(row.failure is None for row in stop.value.partial.rows) == 10
        alive[0] = 1000
        received.clear()
        assert evaluate(100).score == 50
        assert len(received) in (90, 91)  # the call that the stopped run's one thread abandoned may arrive only now
        assert {body["messages"][-1]["content"] for body in received} == {
            f"Text: {row.text}" for row in reviews(100)[10:]
        }


def test_a_budget_of_money_stops_the_run_with_its_rows():
    with chat_server(lambda body: reply(label="positive")) as (url, _):
        tw.configure("openai/gpt-4o", api_base=url, cache=False)
        price = evaluate(1).usage.dollars
        with pytest.raises(tw.EvaluationError, match="budget ran out") as stop:
            evaluate(100, budget=tw.Budget(dollars=10.5 * price))
    assert len(stop.value.partial.rows) == 10


@pytest.mark.parametrize("adapter", [tw.Adapter(), None])
def test_a_cut_off_reply_is_called_that(adapter):
    with chat_server(lambda body: completion([('{"label": "pos', {})], finish="length")) as (url, _):
        dspy.configure(lm=tw.LM("openai/m", api_base=url), adapter=adapter)
        with pytest.raises(tw.EvaluationError, match="cut off"):
            evaluate(2)


def test_a_key_that_the_server_quotes_is_hidden():
    with chat_server(lambda body: (401, {"error": {"message": "Wrong key: sk-very-secret"}})) as (url, _):
        tw.configure(dspy.LM("openai/m", api_base=url, api_key="sk-very-secret", model_type="chat"))
        with pytest.raises(dspy.LMAuthError, match=r"Wrong key: \[key\]") as error:
            evaluate(2)
    assert "secret" not in f"{error.value!r} {error.value.__cause__}"


def test_hosted_embeddings(monkeypatch):
    def answer(body):
        vectors = [[float("cat" in text), float("dog" in text)] for text in body["input"]]
        data = [{"object": "embedding", "index": i, "embedding": vector} for i, vector in enumerate(vectors)]
        return 200, {"object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}

    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    with chat_server(answer) as (url, received):
        rag = tw.tasks.RAG(["a cat", "a dog"], retriever="dense", embedder=tw.Embedder("openai/m", api_base=url))
        assert rag.retrieve("which dog?").passages == ["a dog", "a cat"]
    assert "secret" not in received[0]["authorization"]
