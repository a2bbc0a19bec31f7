"""The version of what is stored, and models as plain arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nudge_core import sql
from nudge_core.errors import WarehouseError
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS
from nudge_core.numeric.arrays import Model

FORMAT_VERSION = 2
# A file that was stored as it was staged also has the columns of parsing, such as the row's number in its source.
SHOWN_COLUMNS = {"transactions": ("month", *TRANSACTION_COLUMNS)}


def shown_columns(table: str) -> str:
    return ", ".join(map(sql.name, SHOWN_COLUMNS.get(table, ()))) or "*"


def require_readable(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise WarehouseError(
            f"{path} has format version {version}, from a newer nudge; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade nudge."
        )


def _flatten(model: Model, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in model.items():
        if isinstance(value, dict):
            yield f"{prefix}{key}/", 0  # so that an empty part comes back
            yield from _flatten(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def write_model(path: Path, model: Model) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **dict(_flatten(model)))


def read_model(path: Path) -> Model:
    model: Model = {}
    with np.load(path, allow_pickle=False) as stored:
        for name, value in stored.items():
            *parents, key = name.split("/")
            part = model
            for parent in parents:
                part = part.setdefault(parent, {})
            if key:
                part[key] = value.item() if value.ndim == 0 else value
    require_readable(model.pop("format_version"), path)
    return model
