"""Rows a second in evaluation, beside stock DSPy on llama-server and a bare llama_decode loop.

The contenders take turns on the same rows, a block at a time, so that a change of machine speed touches all alike.
"""

import ctypes
import logging
import random
import time
from collections import defaultdict

import dspy
import llama_cpp as ll
from common import configure, llama_server, log, our_program, parser, peak_megabytes, rows, same_label, stock_program

import tunewright as tw

BLOCKS = 2
CASES = {"imdb": ("dev", 64, 0), "trec": ("test", 128, 16)}  # split, rows, demos


class BareLoop:
    """Each text alone, in one sequence, with nothing read: the fastest that llama.cpp processes these tokens."""

    def __init__(self, lm: tw.LM, threads: int) -> None:
        params = ll.llama_context_default_params()
        params.n_ctx = params.n_batch = 2048
        params.n_threads = params.n_threads_batch = threads
        self.vocabulary = lm.local.model.vocabulary
        self.context = ll.llama_init_from_model(lm.local.model.handle, params)

    def __call__(self, block: list[dspy.Example]) -> dict[str, float]:
        texts = [self.vocabulary.encode(row.text) for row in block]
        started = time.perf_counter()
        for tokens in texts:
            ll.llama_memory_clear(ll.llama_get_memory(self.context), False)
            array = (ctypes.c_int32 * len(tokens))(*tokens)
            assert ll.llama_decode(self.context, ll.llama_batch_get_one(array, len(tokens))) == 0
        return {"seconds": time.perf_counter() - started, "tokens": sum(map(len, texts))}


def stock(settings: dict[str, object], program: dspy.Module):
    def run(block: list[dspy.Example]) -> dict[str, float]:
        started = time.perf_counter()
        with dspy.context(**settings):
            result = dspy.Evaluate(devset=block, metric=same_label, max_errors=10**9)(program)
        failures = sum("label" not in prediction for _, prediction, _ in result.results)
        right = sum(score for *_, score in result.results)
        return {"seconds": time.perf_counter() - started, "right": right, "failures": failures}

    return run


def ours(program: dspy.Module):
    def run(block: list[dspy.Example]) -> dict[str, float]:
        started = time.perf_counter()
        result = tw.Evaluate(devset=block, metric=same_label)(program)
        totals = {"right": result.counts["right"], "failures": len(result.failures)}
        tokens = sum(row.usage.tokens for row in result.rows)
        return {"seconds": time.perf_counter() - started, "tokens": tokens, **totals}

    return run


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", default=list(CASES))
    arguments.add_argument(
        "--optimized", help="a program that accuracy.py saved for the one task, as another contender"
    )
    arguments.add_argument("--only", nargs="+", help="contenders to keep beside tunewright")
    args = arguments.parse_args()
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    lm = configure(args)
    # A server each: the default adapter falls back on the JSON prompt, and would leave its rows cached for the other.
    with llama_server(args) as default_server, llama_server(args) as schema_server:
        for task in args.tasks:
            split, size, shots = CASES[task]
            examples, train = rows(args.data, task, split, size), rows(args.data, task, "train", 300)
            program, peer = our_program(args.data, task), stock_program(args.data, task)
            program.classify.demos = peer.demos = random.Random(0).sample(train, shots)
            contenders = {
                "tunewright": ours(program),
                "dspy default": stock(default_server.stock(schema=False), peer),
                "dspy schema": stock(schema_server.stock(schema=True), peer),
                **({"bare loop": BareLoop(lm, args.threads)} if not shots else {}),
            }
            contenders |= {"optimized": ours(tw.load(args.optimized))} if args.optimized else {}
            contenders = {
                name: run for name, run in contenders.items() if name in ("tunewright", *(args.only or [name]))
            }
            totals = {name: defaultdict(float) for name in contenders}
            for block in range(BLOCKS):
                for name, run in contenders.items():
                    # Untimed, so that each starts with its prefix cached.
                    run([row.copy(text=row.text[:80]) for row in train[-4 * (block + 1) :][:4]])
                    for key, value in run(examples[block::BLOCKS]).items():
                        totals[name][key] += value
            for name, total in totals.items():
                rate = {"tokens_a_second": round(total["tokens"] / total["seconds"])} if "tokens" in total else {}
                speed_up = round(total["seconds"] / totals["tunewright"]["seconds"], 2)
                log(task=task, contender=name, rows=size, **total, **rate, times_our_time=speed_up)
    log(peak_megabytes=peak_megabytes())


if __name__ == "__main__":
    main()
