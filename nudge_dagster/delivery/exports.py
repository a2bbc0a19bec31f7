"""Alerts as a file, in JSON Lines or CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from nudge_dagster.storage.files import write_atomically

Record = dict[str, Any]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; the apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def plain_text(text: str) -> str:
    """What `spreadsheet_text` was given."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def as_json(record: Record) -> str:
    return json.dumps(record, default=str, ensure_ascii=False)


def write_export(path: Path, records: list[Record], columns: list[str]) -> None:
    text = io.StringIO()
    if path.suffix == ".csv":
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows([spreadsheet_text(record[column]) for column in columns] for record in records)
    else:
        text.writelines(as_json(record) + "\n" for record in records)
    write_atomically(path, text.getvalue().encode())


def read_export(path: Path) -> list[Record]:
    with path.open(encoding="utf-8", newline="" if path.suffix == ".csv" else "\n") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))
