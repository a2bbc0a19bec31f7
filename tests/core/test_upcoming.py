"""Next month's payments, from streams whose next dates are plain to see."""

from datetime import date

import pyarrow as pa

from nudge_core.cashflow.upcoming import upcoming_payments

RUN = {
    **{"customer_id": "a", "account_id": "main", "instrument": "account", "merchant": "", "category": "home"},
    **{
        "subcategory": "",
        "cadence": "monthly",
        "price": 10.0,
        "usual_price": 10.0,
        "charges": 5,
        "charges_at_price": 5,
    },
    **{"streak_start": date(2020, 1, 1), "last_charge": date(2020, 1, 1), "instalment": 0, "instalments": 0},
    **dict.fromkeys(("is_instalment", "is_subscription", "is_sold_as_plan", "is_in_store"), False),
    **dict.fromkeys(("is_fixed", "is_alone"), True),
}
PAY = {"customer_id": "a", "account_id": "main", "payer": "", "subcategory": "salary", "cadence": "monthly"}
PAY |= {"last_paid": date.min, "last_amount": 0, "recent_days": [date.min], "recent_amounts": [0], "is_overdue": False}


def run(merchant, last, **more):
    numbers = {"instalment": None, "instalments": None}
    return {**RUN, **numbers, "merchant": merchant, "last_charge": last, "streak_start": last, **more}


def pay(payer, days, amounts, **more):
    latest = {"last_paid": days[-1], "last_amount": amounts[-1], "recent_days": days, "recent_amounts": amounts}
    return {**PAY, "payer": payer, **latest, **more}


def march(con, recurring=(), unconfirmed=(), income=()):
    def table(rows, like):
        return pa.Table.from_pylist(list(rows), pa.Table.from_pylist([like]).schema)

    tables = table(recurring, RUN), table([*recurring, *unconfirmed], RUN), table(income, PAY)
    found = upcoming_payments(con, *tables, date(2025, 2, 1)).to_pylist()
    return sorted((row["merchant"], row["expected_on"].day, row["amount"], row["kind"]) for row in found)


def test_each_cadence_comes_on_its_day(con):
    streams = [
        run("month end", date(2025, 2, 28), category="debt"),
        run("late", date(2025, 1, 27)),
        run("quarter", date(2024, 12, 15), cadence="quarterly"),
        run("not this quarter", date(2025, 1, 15), cadence="quarterly"),
        run("year", date(2024, 3, 9), cadence="yearly", category="leisure", is_subscription=True),
        run("fortnight", date(2025, 2, 20), cadence="fortnightly"),
        run("friend", date(2024, 9, 20), cadence="half_yearly", category="unclassified", subcategory="person"),
        run("sofa", date(2025, 2, 4), is_instalment=True, instalment=9, instalments=10),
        run("paid off", date(2025, 2, 4), is_instalment=True, instalment=10, instalments=10),
    ]
    assert march(con, streams) == [
        *[("fortnight", day, -10, "bill") for day in (6, 20)],
        *[("late", day, -10, "bill") for day in (1, 27)],
        ("month end", 31, -10, "loan"),
        ("quarter", 15, -10, "bill"),
        ("sofa", 4, -10, "instalment"),
        ("year", 9, -10, "subscription"),
    ]


def test_some_bills_are_expected_before_they_are_confirmed(con):
    once = {"charges": 1, "charges_at_price": 1, "cadence": None}
    runs = [
        run("insurer", date(2024, 3, 12), subcategory="insurance", **once),
        run("plumber", date(2024, 3, 12), **once),
        run("tax in three", date(2024, 4, 7), streak_start=date(2024, 2, 7), charges=3, subcategory="tax"),
        run("water", date(2024, 12, 2), cadence="quarterly", charges=2, charges_at_price=1, subcategory="utilities"),
        run("phone", date(2025, 2, 18), is_instalment=True, instalment=1, instalments=6, **once),
    ]
    assert [row[:2] for row in march(con, unconfirmed=runs)] == [
        ("insurer", 12),
        ("phone", 18),
        ("tax in three", 7),
        ("water", 2),
    ]


def test_pay_is_expected_without_its_bonus_or_its_moved_day(con):
    fifths = [date(2024, 12, 5), date(2025, 1, 5), date(2025, 2, 3)]
    halves = [date(2025, month, day) for month in (1, 2) for day in (5, 20)]
    income = [
        pay("bonus", fifths, [900, 900, 1800]),
        pay("cut", fifths, [900, 900, 600]),
        pay("gone", fifths, [900] * 3, is_overdue=True),
        pay("halves", halves, [600, 400, 600, 400], cadence="twice_monthly"),
    ]
    expected = [("bonus", 5, 900), ("cut", 5, 600), ("halves", 5, 600), ("halves", 20, 400)]
    assert [row[:3] for row in march(con, income=income)] == expected
