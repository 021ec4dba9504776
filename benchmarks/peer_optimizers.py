"""Stock DSPy's optimizers on llama-server: the best that each reaches in a time limit, and its projected full time."""

import contextlib
import logging
import sys

import dspy
from common import Server, llama_server, log, parser, rows, same_label, stock_program
from dspy.utils.callback import BaseCallback

TRAIN, TEST = 300, 200
NO_LIMIT = 10**9
# Rows that each plans to evaluate. Random search: 19 candidates on the train rows. MIPROv2 (light): 10 minibatches
# of 35, and 3 full evaluations on 100 rows.
PLANNED_ROWS = {"random-search": 19 * TRAIN, "mipro": 10 * 35 + 3 * 100}
FULL_EVALUATION = {"random-search": TRAIN, "mipro": 100}


class OutOfTime(BaseException):
    """Not an Exception, or DSPy would log it and carry on."""


class Watch(BaseCallback):
    """Keeps the best fully evaluated program, and stops the optimizer at its first evaluation past the limit."""

    def __init__(self, server: Server, limit: float, full_size: int) -> None:
        self.server, self.limit, self.full_size = server, limit, full_size
        self.start = server.busy_seconds()
        self.rows, self.evaluating, self.best_score = 0, 0.0, -1.0

    def elapsed(self) -> float:
        return self.server.busy_seconds() - self.start

    def on_evaluate_start(self, call_id, instance, inputs):
        if self.elapsed() > self.limit and self.rows:
            raise OutOfTime
        self.program, self.began = inputs["program"].deepcopy(), self.elapsed()

    def on_evaluate_end(self, call_id, outputs, exception=None):
        if outputs is not None:
            self.rows += len(outputs.results)
            self.evaluating += self.elapsed() - self.began
            if len(outputs.results) >= self.full_size and outputs.score > self.best_score:
                self.best, self.best_score = self.program, outputs.score


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=30, help="for each optimizer on each task")
    arguments.add_argument("--tasks", nargs="+", default=["trec", "sst2"])
    arguments.add_argument("--optimizers", nargs="+", default=["mipro", "random-search"])
    args = arguments.parse_args()
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    with llama_server(args) as server, dspy.context(**server.stock(schema=True), max_errors=NO_LIMIT):
        for name in args.optimizers:
            for task in args.tasks:
                if name == "mipro":
                    writer = server.stock(schema=True, max_tokens=600)["lm"]
                    optimizer = dspy.MIPROv2(same_label, auto="light", prompt_model=writer)
                else:
                    optimizer = dspy.BootstrapFewShotWithRandomSearch(same_label)
                watch = Watch(server, args.minutes * 60, FULL_EVALUATION[name])
                train, finished = rows(args.data, task, "train", TRAIN), False
                with dspy.context(callbacks=[watch]), contextlib.redirect_stdout(sys.stderr):
                    try:
                        best, finished = optimizer.compile(stock_program(args.data, task), trainset=train), True
                    except OutOfTime:
                        best = watch.best
                seconds = watch.elapsed()
                left = 0 if finished else (PLANNED_ROWS[name] - watch.rows) * watch.evaluating / watch.rows
                test = dspy.Evaluate(devset=rows(args.data, task, "test", TEST), metric=same_label)(best)
                log(
                    task=task,
                    optimizer=name,
                    finished=finished,
                    seconds=seconds,
                    rows_evaluated=watch.rows,
                    full_seconds=seconds + left,
                    train_score=watch.best_score,
                    test_score=test.score,
                )


if __name__ == "__main__":
    main()
