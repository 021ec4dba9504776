"""How often the optimizer claims a gain when the labels are coin flips.

The response cache is on, since the texts stay the same from run to run. No demos are tried unless asked for, which
keeps a run to its fits.
"""

import random

from common import log, parser, rows

import tunewright as tw
from tunewright.stats.intervals import mean_interval


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=200)
    arguments.add_argument("--rows", type=int, default=150)
    arguments.add_argument("--demo-tokens", type=int, default=0)
    args = arguments.parse_args()
    tw.configure(args.model, resources=tw.Resources(threads=args.threads))
    texts, reports = rows(args.data, "sst2", "train", args.rows), []
    for seed in range(args.runs):
        coin = random.Random(seed)
        train = [row.copy(label=coin.choice(["negative", "positive"])) for row in texts]
        options = tw.SearchOptions(demo_tokens=args.demo_tokens)
        optimizer = tw.Optimizer(tw.metrics.accuracy, seed=seed, options=options, display_progress=False)
        reports.append(optimizer.compile(tw.tasks.Sentiment(), trainset=train).report)
    claims = [report.gain_proven for report in reports]
    kept = sum(report.winner == "plain" for report in reports)
    log(runs=args.runs, claims=sum(claims), interval=mean_interval(claims).percent(), kept_plain=kept)


if __name__ == "__main__":
    main()
