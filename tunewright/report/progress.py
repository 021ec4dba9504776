"""Progress bars with time left, on standard error or in a notebook."""

import sys
import warnings
from typing import Any


def progress_bar(title: str, rows: int, shown: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about ipywidgets, without which a text bar is drawn
        from tqdm.auto import tqdm

    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=title,
        total=rows,
        disable=not shown,
        leave=False,
        mininterval=0.2 if live else 10,  # a log file keeps every redraw
        smoothing=0,  # rows finish in batches, so the recent rate jumps about
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} rows, {remaining} left",
    )
