"""64 threads on one model, with labels, free text and JSON under many prefixes: does it hang, fail or grow?"""

import random
import threading
import time
from collections import Counter

import dspy
import psutil
from common import configure, log, parser, rows

THREADS, PROGRAMS = 64, 60


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=10)
    arguments.add_argument("--history", action="store_true", help="keep DSPy's history of calls")
    args = arguments.parse_args()
    configure(args).kwargs["max_tokens"] = 12
    # DSPy's own logs grow to 10,000 calls each, which would hide a leak. One of them ignores `max_history_size`.
    dspy.configure(disable_history=not args.history, max_trace_size=100)
    texts = [row.text for row in rows(args.data, "trec", "train")]
    outputs = ("urgent: bool", "reply", "words: list[str]")
    programs = [dspy.Predict(dspy.Signature(f"text -> {outputs[n % 3]}", f"Task {n}.")) for n in range(PROGRAMS)]
    end, outcomes, memory = time.monotonic() + 60 * args.minutes, [], []

    def work(seed: int) -> None:
        shuffler = random.Random(seed)
        while time.monotonic() < end:
            try:
                shuffler.choice(programs)(text=shuffler.choice(texts))
                outcomes.append("answered")
            except Exception as error:
                outcomes.append(type(error).__name__)

    threads = [threading.Thread(target=work, args=(seed,), daemon=True) for seed in range(THREADS)]
    for thread in threads:
        thread.start()
    while time.monotonic() < end:
        time.sleep(6 * args.minutes)
        memory.append(psutil.Process().memory_info().rss >> 20)
    for thread in threads:
        thread.join(120)
    log(outcomes=Counter(outcomes), hung=sum(thread.is_alive() for thread in threads), megabytes=memory)


if __name__ == "__main__":
    main()
