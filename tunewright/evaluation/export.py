"""Write a run's rows to a file."""

import csv
import json
import os
from pathlib import Path
from typing import Any

from tunewright.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_json(records: list[dict[str, Any]], path: str | os.PathLike[str]) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(json.dumps(records, ensure_ascii=False, indent=1), "utf-8")


def write_csv(records: list[dict[str, Any]], path: str | os.PathLike[str]) -> None:
    columns = list(dict.fromkeys(column for record in records for column in record))
    with replacing(Path(path)) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(record.get(column)) for column in columns] for record in records)


def _inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
