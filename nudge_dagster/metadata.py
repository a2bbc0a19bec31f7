"""What Dagster shows of a month: counts, figures, the columns and a plot. Never a customer's row."""

from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from nudge_core.reporting.html import image_uri
from nudge_dagster.pipeline.draft import PLOT
from nudge_dagster.pipeline.making import Outcome
from nudge_dagster.storage.formats import SHOWN_COLUMNS
from nudge_dagster.storage.glossary import describe_column
from nudge_dagster.storage.warehouse import Warehouse

INTERNAL_FACTS = ("basis", "mapping", "sources")


def materialization_metadata(warehouse: Warehouse, outcome: Outcome) -> dict[str, Any]:
    assert outcome.entry is not None
    name, files = outcome.asset.name, outcome.entry.files
    metadata: dict[str, Any] = {}
    for key, value in outcome.entry.facts.items():
        if isinstance(value, dict):  # flat, because Dagster plots only plain numbers over the months
            metadata |= {f"{key}/{part}": figure for part, figure in value.items()}
        elif key not in INTERNAL_FACTS and value not in (None, "", []):
            metadata[key] = str(value) if isinstance(value, str) else value  # Dagster stores no enum

    if own := [file for file in files if file.part == name and file.rows is not None]:
        rows = sum(file.rows or 0 for file in own)
        schema = pq.read_schema(warehouse.path(outcome.month, own[0]))
        shown = map(schema.field, SHOWN_COLUMNS.get(name, schema.names))
        columns = [dg.TableColumn(c.name, str(c.type), describe_column(name, c.name)) for c in shown]
        metadata |= {
            "dagster/row_count": rows,
            "dagster/partition_row_count": rows,
            "dagster/column_schema": dg.TableSchema(columns),
            "dagster/table_name": name,
        }
    for file in files:
        if file.part.endswith(PLOT):
            image = image_uri(warehouse.path(outcome.month, file).read_text("utf-8"))
            metadata[f"plot/{file.part.split('.')[1]}"] = dg.MetadataValue.md(f"![{name}]({image})")
    if name == "report":
        metadata["path"] = dg.MetadataValue.path(warehouse.report(outcome.month))
    return metadata
