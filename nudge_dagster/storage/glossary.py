"""What each column means, for DuckDB's comments and Dagster's schemas. One quantity has one name everywhere."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from nudge_core.anomalies.detectors import DETECTORS


@cache
def _glossary() -> dict[str, dict[str, str]]:
    merged: dict[str, dict[str, str]] = {}
    for file in sorted((files(__package__) / "columns").iterdir(), key=lambda file: file.name):
        for section, entries in tomllib.loads(file.read_text("utf-8")).items():
            merged.setdefault(section, {}).update(entries)
    for detector in DETECTORS.values():
        merged["common"] |= detector.columns
    return merged


def describe_column(table: str, column: str) -> str:
    """The table's own entry, else the common one, else the first pattern that fits."""
    glossary = _glossary()
    if text := glossary.get(table, {}).get(column) or glossary["common"].get(column):
        return text
    for pattern, text in glossary["patterns"].items():
        if match := re.fullmatch(pattern, column):
            return text.format(*(group.replace("_", " ") for group in match.groups()))
    return ""
