"""Which rows are one transaction, and which amounts can't be real."""

from decimal import Decimal

import pyarrow as pa
import pytest

from nudge_core.ingest.repeats import moved_rows, rejected_rows
from tests.core.frames import typed

COLUMNS = ("customer_id", "transaction_id", "timestamp", "amount", "category")


def rows_of(con, *rows):
    """Each is a file, a day of 2025, an amount and a category, under one id."""
    table = typed(con, [("a", "T1", f"2025-{day}", amount, category) for _, day, amount, category in rows], COLUMNS)
    return table.drop_columns("source_file").append_column("source_file", pa.array([row[0] for row in rows]))


@pytest.mark.parametrize(
    ("rows", "rejected"),
    [
        pytest.param([("a", "01-05", -50, "food"), ("a", "01-05", -2, "fees_taxes")], [], id="a purchase and its fee"),
        pytest.param([("a", "01-05", -50, "food"), ("b", "01-05", -2, "fees_taxes")], [], id="the fee in another file"),
        pytest.param([("a", "01-05", -50, "food"), ("b", "01-06", 50, "food")], [], id="a reversal"),
        pytest.param([("a", "01-05", -50, "food"), ("a", "01-05", -50, "food")], [2], id="one row twice"),
        pytest.param([("a", "01-05", -50, "food"), ("a", "01-07", -50, "food")], [1], id="a moved date"),
        pytest.param([("a", "01-05", -50, "food"), ("b", "01-25", -50, "food")], [1], id="a corrected date"),
        pytest.param([("a", "01-05", -50, "food"), ("b", "01-07", -57, "food")], [1], id="a tip added"),
        pytest.param([("a", "01-05", -50, "food"), ("b", "01-06", -9, "food")], [], id="ids that restart"),
        pytest.param([("a", f"01-{day:02}", -50, "home") for day in (1, 8, 15)], [], id="a weekly reference"),
        pytest.param([(f, "01-05", n, "food") for f in "ab" for n in (-50, -2)], [1, 2], id="both exported again"),
    ],
)
def test_rows_that_share_an_id(con, rows, rejected):
    assert sorted(rejected_rows(con, rows_of(con, *rows))["source_row"].to_pylist()) == rejected


@pytest.mark.parametrize(
    ("days_before", "day", "amount", "is_moved"),
    [
        (["01-31"], "02-03", -50, True),
        (["01-31"], "02-02", -55, True),
        (["01-31"], "02-01", 50, False),
        (["01-05"], "02-05", -50, False),
        (["01-22", "01-29"], "02-05", -50, False),
    ],
)
def test_a_row_that_last_month_ended_with_stays_there(con, days_before, day, amount, is_moved):
    before = rows_of(con, *(("a", each, -50, "food") for each in days_before))
    assert len(moved_rows(con, rows_of(con, ("b", day, amount, "food")), before)) == is_moved


def test_sentinels_are_rejected_and_a_house_is_not(con):
    amounts = ["-1000000000000.00", "9999999.99", "-21474836.47", "-850000.00", "-9999.99"]
    rows = typed(con, [("a", "2025-01-01", amount, None) for amount in amounts])
    found = rejected_rows(con, rows, typical_amount=30).to_pylist()
    assert {(row["amount"], row["reason"]) for row in found} == {(Decimal(a), "impossible_amount") for a in amounts[:3]}


@pytest.mark.parametrize("header", ["D/C", "money_in"])
def test_a_column_of_debit_and_credit_gives_the_signs(con, header):
    rows = [("a", "2025-01-01", "5.00", way) for way in ("D", " c", "Débito", "CR")]
    found = typed(con, rows, ("customer_id", "timestamp", "amount", header))
    assert found["amount"].to_pylist() == [-5, 5, -5, 5]
