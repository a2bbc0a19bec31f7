"""Stored rows outlive their files."""

import json
import shutil
import tarfile
from datetime import date
from pathlib import Path

import duckdb
import pytest

from benchmarks.projects import materialize
from nudge_core.errors import SourceError, WarehouseError
from nudge_dagster.storage.warehouse import Warehouse
from tests.pipeline.projects import configure, nudge, rows
from tests.pipeline.stored.make import statement

HEADER = "customer_id,timestamp,amount,category\n"


def days(month, first=1, last=28):
    return "".join(f"c{day % 3},2025-{month:02}-{day:02},-{day}.10,Shop\n" for day in range(first, last + 1))


@pytest.fixture
def bank(tmp_path):
    """Write files, or with None remove them, and give each month's number of transactions."""
    (tmp_path / "in").mkdir()
    config = 'start_month = "2025-01"\n[transactions]\npath = "in/*"\ncategories = { Shop = "food" }\n'
    (tmp_path / "nudge.toml").write_text(config)

    def change(**files):
        for name, text in files.items():
            path = tmp_path / "in" / f"{name}.csv"
            path.unlink() if text is None else path.write_text(HEADER + text)
        materialize(tmp_path, ["transactions"])
        return [count for (count,) in rows(tmp_path, "SELECT count(*) FROM transactions GROUP BY month ORDER BY month")]

    return change


def stored_rows(folder):
    catalog = json.loads((folder / "warehouse" / "sources" / "catalog.json").read_text())
    assert sum(len(each["files"]) for each in catalog["sources"]) == len(list(folder.rglob("sources/**/*.parquet")))
    return sum(file["rows"] for each in catalog["sources"] for file in each["files"])


def test_an_archived_month_takes_a_late_row_and_a_new_mapping_but_no_new_reading(bank, tmp_path):
    bank(january=days(1))
    assert bank(january=None, february=days(2) + "c1,2025-01-30,-5,Shop\n") == [29, 28]
    configure(tmp_path, '"food"', '"leisure"')
    bank()
    assert rows(tmp_path, "SELECT DISTINCT category, bank_category FROM transactions") == [("leisure", "Shop")]
    configure(tmp_path, "[transactions]", 'timezone = "Asia/Tokyo"\n[transactions]')
    with pytest.raises(SourceError, match=r"needs the original files of: in/january.csv\. "):
        bank()
    assert bank(back=days(1)) == [29, 28]
    assert stored_rows(tmp_path) == 57


def test_a_renamed_or_resaved_file_counts_once(bank, tmp_path):
    bank(a=days(1))
    assert (bank(a=None, b=days(1)), stored_rows(tmp_path)) == ([28], 28)
    assert bank(b=None, c=days(1).replace("\n", "\r\n")) == [28]


def test_an_overwritten_export_keeps_what_it_has_moved_on_from_and_restates_the_rest(bank, tmp_path):
    bank(export=days(1))
    assert bank(export=days(1, 20) + days(2)) == [28, 28]
    assert bank(export="c1,2025-01-01,-7,Shop\n" + days(3)) == [29, 28, 28]
    assert bank(export=days(3, 2)) == [28, 28, 27]
    assert stored_rows(tmp_path) == 28 + 9 + 28 + 27


@pytest.mark.parametrize(("of_a_branch", "shards"), [(False, 2), (True, 4)])
def test_many_files_get_the_shards_of_their_customers_and_are_divided_as_they_are_read(
    bank, tmp_path, monkeypatch, of_a_branch, shards
):
    monkeypatch.setattr("nudge_dagster.storage.shards.CUSTOMERS_PER_SHARD", 5)

    def part(month, day):
        return "".join(f"c{n}-{day * of_a_branch},2025-{month:02}-{day:02},-{day}.10,Shop\n" for n in range(6))

    bank(**{f"january{day}": part(1, day) for day in (1, 2, 3)})
    assert bank(february=part(2, 1)) == [18, 6]
    assert Warehouse(tmp_path / "warehouse").entries(date(2025, 1, 1))["transactions"].facts["shards"] == shards
    divided = list((tmp_path / "warehouse" / "sources").glob("*/month=2025-02*/shard=*"))
    assert {path.name.partition("of")[2] for path in divided} == {str(shards)}


def test_withdraw_removes_rows_whether_or_not_the_file_is_there(bank, tmp_path):
    bank(a=days(1), extra="c1,2025-01-30,-5,Shop\n", b=days(2))
    (tmp_path / "in" / "b.csv").unlink()
    assert "from 2025-02" in nudge(tmp_path, "withdraw", "in/b.csv")
    nudge(tmp_path, "withdraw", "extra.csv")
    assert (bank(), stored_rows(tmp_path)) == ([28], 28)
    assert bank(extra="c1,2025-01-29,-6,Shop\n") == [29]
    assert "No rows are stored from a file 'nope'" in nudge(tmp_path, "withdraw", "nope", succeeds=False)


def test_no_advice_and_no_damage_loses_an_archived_month(bank, tmp_path):
    bank(a=days(1), b=days(2))
    manifest = tmp_path / "warehouse" / "months" / "2025-01" / "manifest.json"
    manifest.write_text("{")
    with pytest.raises(WarehouseError, match="move it away"):
        bank(a=None)
    manifest.unlink()
    assert bank() == [28, 28]
    (tmp_path / "warehouse" / "sources" / "catalog.json").write_text("{")
    with pytest.raises(WarehouseError, match="move the folder out"):
        bank()
    shutil.move(tmp_path / "warehouse" / "sources", tmp_path / "kept")
    assert bank() == [28, 28]


def test_feeds_have_their_own_signs_and_statuses_and_one_that_misses_a_month_is_named(tmp_path):
    (tmp_path / "nudge.toml").write_text(
        """start_month = "2025-01"
        [[transactions]]
        path = "accounts.csv"
        [[transactions]]
        name = "cards"
        path = "cards.csv"
        spending_is_positive = true
        statuses = { H = "pending" }
        columns = { description = "text" }"""
    )
    (tmp_path / "accounts.csv").write_text(HEADER + days(1) + days(2) + days(3))
    assert "No file matches 'cards.csv'" in nudge(tmp_path, "check", succeeds=False)
    cards = [f"c1,2025-02-{n % 28 + 1:02},{n + 1}.50,posted,NEW BALANCE" for n in range(56)]
    cards += ["c1,2025-02-03,9,H,Shop", "c1,2025-02-03,9,Declined,Shop", "c1,2025-02-01,,,Saldo anterior"]
    (tmp_path / "cards.csv").write_text("\n".join(["customer_id,timestamp,amount,status,text", *cards]))
    said = nudge(tmp_path, "check", succeeds=False)
    assert "Rejected: 1 balance_line, 1 declined, 1 pending" in said
    assert "-2,032.80" in said  # 408.80 from the accounts, and 1,624.00 from the cards
    assert (said.count("is stopped"), "2025-03 is stopped before any alert: the feed 'cards' has 0" in said) == (
        1,
        True,
    )


@pytest.mark.parametrize("more", [0, 1])
def test_a_feed_that_repeats_the_payments_of_another_stops_the_month(tmp_path, more):
    feeds = "".join(f'[[transactions]]\nname = "{name}"\npath = "{name}.csv"\n' for name in ("accounts", "cards"))
    (tmp_path / "nudge.toml").write_text(f'start_month = "2025-01"\n{feeds}')
    for name, count, late, extra in (("accounts", 200, 2, 0), ("cards", 60, 0, more)):
        paid = (f"c{n % 3},2025-01-{1 + n % 26 + late:02},-{10 + 2 * n + extra}.15,food\n" for n in range(count))
        (tmp_path / f"{name}.csv").write_text(HEADER + "".join(paid))
    said = nudge(tmp_path, "check", succeeds=bool(more))
    assert ("100% of the payments in the feed 'cards' are in 'accounts' too" in said) == (not more)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_what_a_release_stored_opens_whole_and_nothing_is_sent_twice(release, tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path)

    def stored(table, columns):

        return duckdb.sql(f"SELECT {columns} FROM read_parquet('{tmp_path}/{table}', union_by_name = true)")

    columns = "month, customer_id, timestamp, amount, category, merchant"
    before = sorted(stored("warehouse/months/*/transactions-*.parquet", columns).distinct().fetchall())
    sent = sorted(stored("records/ledger/*.parquet", "alert_id").fetchall())
    (tmp_path / "in" / "late.csv").write_text(HEADER + "late,2025-01-30,-5,Shop\nc8,2025-02-03,-5,Shop\n")
    nudge(tmp_path, "run")
    assert (
        rows(tmp_path, f"SELECT DISTINCT {columns} FROM transactions WHERE customer_id <> 'late' ORDER BY ALL")
        == before
    )
    assert rows(tmp_path, "SELECT count(*) FROM transactions GROUP BY month ORDER BY month") == [(78,), (77,), (83,)]
    assert rows(tmp_path, "SELECT source_file FROM rejected_rows ORDER BY 1") == [
        (f"in/2025-0{m}.csv",) for m in (1, 2, 3)
    ]
    assert (len(sent), "0 alerts delivered" in nudge(tmp_path, "deliver")) == (3, True)
    assert rows(tmp_path, "SELECT alert_id FROM deliveries ORDER BY 1") == sent

    configure(tmp_path, '"food"', '"leisure"')
    assert "needs the original files of: archived 2025-01." in nudge(tmp_path, "run", succeeds=False)
    (tmp_path / "in" / "2025-01.csv").write_text(statement(1))
    materialize(tmp_path, ["transactions"])
    assert rows(tmp_path, "SELECT count(*), count(*) FILTER (category = 'food') FROM transactions") == [(238, 0)]
