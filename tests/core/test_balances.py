"""Balances against a statement that is added up row by row, in its true order."""

from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nudge_core.cashflow.balances import month_balances
from nudge_core.cashflow.history import account_history

JANUARY, FEBRUARY = date(2025, 1, 1), date(2025, 2, 1)
MONEY = pa.decimal128(18, 2)
TEXT = {"customer_id": "a", "account_id": None, "feed": "main", "instrument": "account"}
TEXT |= {"category": "food", "subcategory": None}


def month_of(con, rows, earlier=None, month=JANUARY):
    """`rows` are of a day, an amount, a balance, and perhaps other columns."""
    records = [
        {
            **TEXT,
            "timestamp": datetime(month.year, month.month, day),
            "amount": Decimal(str(amount)),
            "balance": None if balance is None else Decimal(str(balance)),
            **dict(*more),
        }
        for day, amount, balance, *more in rows
    ]
    kinds = dict.fromkeys(TEXT, pa.string()) | {"timestamp": pa.timestamp("us"), "amount": MONEY, "balance": MONEY}
    return month_balances(con, pa.Table.from_pylist(records, pa.schema(kinds)), earlier, month)


def figures(table, *names):
    names = names or ("opening_balance", "closing_balance", "lowest_balance", "days_below_zero", "unexplained")
    return [tuple(row[name] for name in names) for row in table.to_pylist()]


@given(
    st.integers(-50, 50),
    st.lists(st.tuples(st.integers(1, 5), st.integers(-40, 40)), min_size=1, max_size=15),
    st.randoms(),
)
def test_rows_within_a_day_may_come_in_any_order(con, opening, moves, random):
    moves = sorted(moves, key=lambda move: move[0])
    running = list(accumulate((amount for _, amount in moves), initial=opening))
    rows = [(day, amount, balance) for (day, amount), balance in zip(moves, running[1:], strict=True)]
    ends = [opening + sum(amount for day, amount in moves if day <= today) for today in range(1, 29)]
    found = month_of(con, random.sample(rows, len(rows)), month_of(con, [(9, 1, opening)]), FEBRUARY)
    assert figures(found) == [(opening, running[-1], min(running), sum(end < 0 for end in ends), 0)]


@pytest.mark.parametrize(
    "rows",
    [
        [(3, -30, 20), (3, -50, 50), (9, -25, -5), (11, 45, 40)],
        [(3, -30, 20), (3, -50, 20), (9, -25, -5), (11, 45, 40)],  # each row has its day's closing balance
        [(3, -30, 20), (3, -50, None), (9, -25, -5), (11, 45, None)],
        [(2, -80, None), (9, -25, -5), (11, 45, 40)],
        [(3, 80, 100), (3, -80, 20), (9, -105, -5), (11, 45, 40)],  # only the next day shows where the first ended
    ],
)
def test_the_first_opening_balance_is_worked_out(con, rows):
    assert figures(month_of(con, rows)) == [(100, 40, -5, 2, 0)]


def test_missing_rows_are_revealed_and_the_banks_balance_is_kept(con):
    earlier = month_of(con, [(9, 1, 100)])
    for missing in range(3):
        rows = [(4, -10, 90), (4, -7, 83), (4, -10, 73), (4, -5, 68)]
        amount = rows.pop(missing)[1]
        assert figures(month_of(con, rows, earlier, FEBRUARY)) == [(100, 68, 68, 0, amount)]
    assert figures(month_of(con, [(4, -1, "98.99")], earlier, FEBRUARY), "unexplained") == [(Decimal("-0.01"),)]


def test_an_account_with_thousands_of_rows_a_day_is_followed_past_a_missing_one(con):
    amounts = [(-1) ** n * (1 + n * 7919 % 9973) * Decimal("0.07") for n in range(9_000)]
    running = list(accumulate(amounts, initial=100))
    rows = [(1 + n // 3_000, amount, running[n + 1]) for n, amount in enumerate(amounts) if n != 4_000]
    found = figures(month_of(con, rows[::-1]), "opening_balance", "closing_balance", "unexplained")
    assert found == [(100, running[-1], amounts[4_000])]


def test_rounded_balances_and_rows_dated_out_of_order_still_reconcile(con):
    earlier = month_of(con, [(9, 1, 100)])
    assert figures(month_of(con, [(4, "45.6", "145.5")], earlier, FEBRUARY), "unexplained") == [(0,)]
    assert figures(month_of(con, [(4, -10, 70), (5, -20, 80)], earlier, FEBRUARY)) == [(100, 70, 70, 0, 0)]


def test_cards_and_quiet_accounts(con):
    card = {"instrument": "credit_card", "account_id": "visa"}
    rows = [(2, -10, -10), (3, -99, None, {"instrument": "credit_card"}), (4, -30, 130, card), (5, -5, 135, card)]
    january = month_of(con, [*rows, (6, -1, None, {"account_id": "no balances"})])
    shown = ("account_id", "opening_balance", "closing_balance", "days_below_zero", "unexplained")
    assert figures(january, *shown) == [("main", 0, -10, 30, 0), ("visa", -100, -135, 31, 0)]
    february = month_of(con, [(8, 135, 0, card)], january, FEBRUARY)
    assert figures(february, *shown) == [("main", -10, -10, 28, 0), ("visa", -135, 0, 7, 0)]


@pytest.mark.parametrize(
    ("shown", "is_credible"),
    [
        ((150, 90, 40), True),
        ((150, 20, -90), True),  # payments are missing
        ((15000, 9000, 4000), False),
        ((-150, -90, -40), False),
        ((700, 700, 700), False),
    ],
)
def test_balances_that_hardly_follow_their_amounts_are_not_forecast(con, shown, is_credible):
    found = month_of(con, list(zip((3, 9, 20), (50, -60, -50), shown, strict=True)))
    history = account_history(con, found.append_column("month", [[JANUARY]]), JANUARY)
    assert (found["is_credible"].to_pylist(), len(history.accounts)) == ([is_credible], is_credible)


def test_a_card_or_a_loan_that_is_listed_as_an_account_is_no_overdraft(con):
    january = month_of(con, [(3, -80, -100), (12, 20, -80, {"category": "card_payment"})])
    february = month_of(con, [(3, -10, -90)], january, FEBRUARY)
    assert figures(january, "instrument") == figures(february, "instrument") == [("credit_card",)]
    paid_out = month_of(con, [(2, -9000, -9000, {"category": "transfer", "subcategory": "loan"})])
    assert figures(paid_out, "payments") == [(0,)]


def test_a_tax_is_no_fee(con):
    unknown = {"category": "fees_taxes"}
    rows = [(2, -900, 100, unknown), (3, -4, 96, unknown), (4, -50, 46, {"subcategory": "bank_fee"})]
    found = month_of(con, [*rows, (5, -6, 40, {"subcategory": "interest"}), (6, 2, 42, {"subcategory": "interest"})])
    assert figures(found, "fees_paid", "interest_paid", "payments", "money_in", "money_out") == [(54, 6, 1, 2, 960)]
