"""The DuckDB that does the work: in memory, and spilling to the warehouse's scratch folder."""

from pathlib import Path
from uuid import uuid4

from nudge_core import sql


def open_engine(scratch: Path, memory_limit: str) -> sql.Connection:
    return sql.connect(
        temp_directory=str(scratch / uuid4().hex), memory_limit=memory_limit, preserve_insertion_order=False
    )
