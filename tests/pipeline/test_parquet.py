"""Files that pass between DuckDB and pyarrow."""

from hashlib import md5

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from nudge_dagster.pipeline import scatter
from nudge_dagster.pipeline.draft import shard_ranges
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


def test_a_split_puts_every_row_in_its_customers_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(scatter, "BATCH_ROWS", 70)
    monkeypatch.setattr(scatter, "PIECES", 3)
    ids = [None if row % 50 == 0 else str(row % 97) for row in range(1000)]
    pq.write_table(pa.table({"customer_id": ids, "row": range(1000)}), tmp_path / "all.parquet", row_group_size=30)
    pieces = scatter._pieces([tmp_path / "all.parquet"], shard_ranges(5), tmp_path / "split")
    assert len(pieces) == 3
    seen = []
    for (low, high), path in (item for piece in pieces for item in piece.split().items()):
        for row in pq.read_table(path).to_pylist():
            assert low <= int.from_bytes(md5((row["customer_id"] or "").encode()).digest()[:2], "little") < high
            seen.append((row["row"], row["customer_id"]))
    assert sorted(seen) == list(enumerate(ids))
