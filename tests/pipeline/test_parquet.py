"""Files that pass between DuckDB and pyarrow."""

import duckdb
import pyarrow as pa

from nudge_dagster.pipeline.reader import StoredColumns
from nudge_dagster.storage.arrow import ArrowWriter


def test_an_enum_with_unused_labels_is_read_as_it_was_written(tmp_path):
    rows = duckdb.sql("SELECT unnest(['e', 'b', NULL, 'd'])::ENUM('a', 'b', 'c', 'd', 'e') AS category")
    rows.write_parquet(str(tmp_path / "rows.parquet"))
    assert StoredColumns([tmp_path / "rows.parquet"])["category"].to_pylist() == ["e", "b", None, "d"]


def test_an_id_that_no_row_has_stays_out_of_the_file(tmp_path):
    table = pa.table({"customer_id": pa.DictionaryArray.from_arrays([1, None], ["unused", "kept"])})
    with ArrowWriter(tmp_path / "rows.parquet", table.schema) as writer:
        writer.write_rows(table)
    (column,) = StoredColumns([tmp_path / "rows.parquet"])["customer_id"].chunks
    assert (column.to_pylist(), column.dictionary.to_pylist()) == (["kept", None], ["kept"])
