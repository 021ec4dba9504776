"""What the optimizer gains where no readout is possible, and DSPy's ReAnchor as the peer for calibration."""

import logging
import sys
import time

import dspy
from common import configure, figures, llama_server, log, our_program, parser, rows, same_label, stock_program
from dspy.evaluate.metrics import F1
from dspy.teleprompt.reanchor import ReAnchor

import tunewright as tw


class ReadThenAnswer(dspy.Module):
    def __init__(self) -> None:
        self.find = dspy.Predict("passage, question -> sentence", max_tokens=48)
        self.answer = dspy.Predict("sentence, question -> answer", max_tokens=16)

    def forward(self, passage: str, question: str) -> dspy.Prediction:
        sentence = self.find(passage=passage, question=question).sentence
        return self.answer(sentence=sentence, question=question)


def word_f1(gold: dspy.Example, pred: dspy.Prediction, trace: object = None) -> float:
    return F1(pred.answer, [gold.answer])


def hosted(args) -> None:
    train, test = rows(args.data, "trec", "train", 300), rows(args.data, "trec", "test", 200)
    with llama_server(args) as server:
        tw.configure("openai/local", api_base=server.url, cache=False)
        best = tw.Optimizer(same_label).compile(our_program(args.data, "trec"), trainset=train)
        print(best.report, file=sys.stderr)
        run = tw.Evaluate(test, same_label)(best)
    log(case="hosted", winner=best.report.winner, seconds=best.report.seconds, **figures(run))


def reanchor(args) -> None:
    """ReAnchor fits a weight for each label. Stock, the model writes its probabilities; on our engine they are read."""
    train, test = rows(args.data, "trec", "train", args.rows[0]), rows(args.data, "trec", "test", args.rows[1])
    program = stock_program(args.data, "trec")
    program.signature = program.signature.with_updated_fields("label", desc="The kind of answer that is asked for.")
    dspy.configure_cache(enable_disk_cache=False)  # it needs a cache, which must start empty

    def measure(case: str, optimizer) -> None:
        dspy.cache.reset_memory_cache()
        started = time.perf_counter()
        best = optimizer.compile(program, trainset=train)
        log(
            case=case,
            train=len(train),
            seconds=time.perf_counter() - started,
            **figures(tw.Evaluate(test, same_label)(best)),
        )

    if args.stock:
        with llama_server(args) as server, dspy.context(**server.stock(schema=True, max_tokens=200, cache=True)):
            measure("ReAnchor on llama-server", ReAnchor(same_label))
        return
    tw.configure(args.model, resources=tw.Resources(threads=args.threads))
    measure("ReAnchor on our engine", ReAnchor(same_label, num_threads=32))
    measure("our calibration alone", tw.Optimizer(same_label, options=tw.SearchOptions(demo_tokens=0, readout=False)))


def two_predictors(args) -> None:
    configure(args)
    corpus = {row.id: row.text for row in rows(args.data, "xquad_en", "corpus")}

    def questions(split: str, limit: int) -> list[dspy.Example]:
        records = [
            {"passage": corpus[row.passage_id], "question": row.question, "answer": row.answers[0]}
            for row in rows(args.data, "xquad_en", split)
            if len(corpus[row.passage_id]) < 600  # short passages keep the run short
        ]
        return tw.load_examples(records, ["passage", "question"], limit=limit)

    optimizer = tw.Optimizer(word_f1, budget=tw.Budget(seconds=args.seconds) if args.seconds else None)
    best = optimizer.compile(ReadThenAnswer(), trainset=questions("train", 100))
    print(best.report, file=sys.stderr)
    evaluate = tw.Evaluate(questions("test", 60), word_f1)
    plain, optimized = evaluate(ReadThenAnswer()), evaluate(best)
    log(case="two predictors", winner=best.report.winner, seconds=best.report.seconds)
    log(plain=figures(plain), optimized=figures(optimized), comparison=tw.compare(plain, optimized).to_dict())


def main() -> None:
    cases = {"hosted": hosted, "reanchor": reanchor, "two-predictors": two_predictors}
    arguments = parser(__doc__)
    arguments.add_argument("case", choices=cases)
    arguments.add_argument("--seconds", type=float, help="a budget for two-predictors")
    arguments.add_argument("--rows", type=int, nargs=2, default=[300, 200], help="train and test rows for reanchor")
    arguments.add_argument("--stock", action="store_true", help="run reanchor on llama-server")
    args = arguments.parse_args()
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    cases[args.case](args)


if __name__ == "__main__":
    main()
