"""Recurring payments, duplicate charges and income, on hand-written statements.

Every life is a customer of one bank, so that each month is followed only once.
"""

from datetime import date, timedelta

import pandas as pd
import pytest

from nudge_core import sql
from nudge_core.features import income, recurring
from nudge_core.months import month_range
from nudge_core.taxonomy import Taxonomy

MONTHS = month_range(date(2025, 1, 1), date(2025, 6, 1))
COLUMNS = {
    **{"merchant": "Shop", "category": "leisure", "instrument": "account", "feed": "a"},
    **dict.fromkeys(("subcategory", "mcc", "description", "channel", "entry_mode", "account_id", "order_id")),
    "country": "BR",
}


def monthly(day, amounts, first=1, **columns):
    return [(f"2025-{first + i:02d}-{day:02d}", amount, columns) for i, amount in enumerate(amounts) if amount]


def every(days, start, amounts, **columns):
    return [(str(date.fromisoformat(start) + timedelta(days * i)), amount, columns) for i, amount in enumerate(amounts)]


def on(amount, *moments, **columns):
    return [(f"2025-{moment}", amount, columns) for moment in moments]


def statement(con, lives, sign=-1, **defaults):
    rows = [
        {"customer_id": who, "at": at, "amount": sign * amount, **COLUMNS, **defaults, **columns}
        for who, life in lives.items()
        for at, amount, columns in life
    ]
    frame = pd.DataFrame(rows).astype(dict.fromkeys(COLUMNS, "str"))
    return sql.query(
        con,
        """SELECT * REPLACE (amount::DECIMAL(18, 2) AS amount), "at"::TIMESTAMP AS "timestamp", false AS is_reversed,
               coalesce(description = 'part', false) AS is_instalment, NULL AS instalment, NULL AS instalments,
               date_trunc('month', "timestamp")::DATE AS month FROM frame""",
        frame=frame,
    )


SHOPPING = [(f"2025-{m:02d}-{d:02d}", 17 + 3 * d + m, {}) for m in range(1, 7) for d in (2, 9, 13, 21)]
# Each life, and what is said of it: (month, "new", price, cadence) or (month, "was", the price before).
PLANS = {
    "plain": (monthly(5, [10, 10, 10, 12, 12]), [(3, "new", 10, "monthly"), (4, "was", 10)]),
    "moved_here": ([row for n, name in enumerate("ABC") for row in monthly(5 + 9 * n, [9 + n] * 3, merchant=name)], []),
    "among_hundreds": (
        monthly(5, [10] * 4, subcategory="streaming")
        + [row for n in range(200) for row in monthly(9, [100 + n] * 4, subcategory="streaming")],
        [],
    ),
    "known_trade": (monthly(5, [10] * 4, subcategory="streaming"), [(2, "new", 10, "monthly")]),
    "four_weekly": (every(28, "2025-01-02", [9] * 6), [(2, "new", 9, "four_weekly")]),
    "weekly_rises": (every(7, "2025-01-03", [5] * 6 + [6] * 4), [(1, "new", 5, "weekly"), (2, "was", 5)]),
    "one_film": (monthly(5, [40, 40, 40, 44, 40, 40], category="communication"), [(3, "new", 40, "monthly")]),
    "roaming": (monthly(5, [40, 40, 40, 65, 40, 40], category="communication"), [(3, "new", 40, "monthly")]),
    "offer_ends": (
        monthly(5, [40, 40, 40, 65, 65, 65], category="communication"),
        [(3, "new", 40, "monthly"), (5, "was", 40)],
    ),
    "in_dollars": (monthly(9, [50, 51.4, 49.8, 51, 52.3, 50.9], mcc="5817"), [(3, "new", 49.8, "monthly")]),
    "says_dollars": (monthly(9, [50, 51.4, 49.8], description="CLOUD USD 9.99"), [(3, "new", 49.8, "monthly")]),
    "alike_by_chance": (monthly(9, [50, 51.4, 49.8]), []),
    "second_plan": (
        monthly(7, [13] * 6) + monthly(3, [20] * 3, first=4),
        [(3, "new", 13, "monthly"), (6, "new", 20, "monthly")],
    ),
    "among_purchases": (SHOPPING + monthly(17, [9, 9, 9, 9, 11]), [(3, "new", 9, "monthly"), (5, "was", 9)]),
    "paused": (monthly(5, [10, 10, 10, 0, 0, 10]), [(3, "new", 10, "monthly")]),
    "renamed": (monthly(5, [10] * 3) + monthly(5, [10] * 3, first=4, merchant="New"), [(3, "new", 10, "monthly")]),
    "trial": (monthly(5, [1, 15, 15, 15]), [(4, "new", 15, "monthly")]),
    "shopping": (SHOPPING, []),
    "irregular": (on(20, "01-02", "02-20", "03-01", "04-22"), []),
    "barber": (monthly(12, [30] * 4, channel="in_store"), []),
    "barber_by_the_text": (monthly(12, [30] * 4, description="CONTACTLESS PAYMENT SHOP"), []),
    "tariff": (monthly(12, [6] * 4) + on(6, "01-12", "02-20", "04-02"), []),
    "plan_once_doubled": (monthly(12, [6] * 5) + on(6, "02-12"), [(4, "new", 6, "monthly")]),
    "pocket_money": (monthly(12, [20] * 4, category="unclassified"), []),
    "fuel": (monthly(12, [100] * 4, subcategory="fuel"), []),
    "instalments": (monthly(12, [80] * 4, description="part"), []),
    "rent": (monthly(1, [900, 900, 900, 945], category="home", subcategory="rent"), []),
    "bill": (monthly(20, [60, 90, 75, 45, 80, 70], category="home"), []),
    "standing_order": (monthly(8, [300] * 6, category="debt", merchant=None), []),
}
# The equal charges that are seen, as (month, charges, is_often_twice, own_other_repeats).
REPEATS = {
    "slip": (on(30, "01-09 10:00", "01-09 10:01") + on(8, "06-02", "06-02"), [(1, 2, False, 0), (6, 2, False, 1)]),
    "midnight": (on(70, "02-28 23:58", "03-01 00:03"), [(3, 2, False, 0)]),
    "told_once": (on(70, "02-28 10:00", "02-28 10:01"), [(2, 2, False, 0)]),
    "return_fare": (on(40, "02-03 08:00", "02-03 18:00", category="transport"), [(2, 2, True, 0)]),
    "cash": (on(50, "02-03 08:00", "02-03 08:01", subcategory="cash"), [(2, 2, True, 0)]),
    "split_bill": (
        on(45, "02-03 21:00", account_id="one") + on(45, "02-03 21:01", account_id="two"),
        [(2, 2, True, 0)],
    ),
    "two_pupils": (on(900, "02-03 08:00", "02-03 08:01", category="education"), [(2, 2, True, 0)]),
    "two_rooms": (on(200, "02-03 08:00", "02-03 08:01", subcategory="travel"), [(2, 2, True, 0)]),
    "two_patients": (on(80, "02-03 08:00", "02-03 08:40", category="health"), [(2, 2, True, 0)]),
    "bill_taken_twice": (on(60, "01-09", "02-09", "03-09", "03-09", category="communication"), [(3, 2, False, 0)]),
    "bill_made_up": (on(60, "01-09", "02-09", "04-09", "04-09", category="lifestyle"), [(4, 2, True, 0)]),
    "two_parcels": (on(19, "02-03", "02-03", category="personal", merchant="Amazon"), [(2, 2, True, 0)]),
    "days_apart": (on(50, "02-03", "02-05"), []),
    "one_order": (on(50, "02-03", "02-03", order_id="7"), []),
}


def follow(con, rows, months):
    carried, made = {}, {}
    for month in months:
        own = sql.query(con, f"FROM rows WHERE month = '{month}'", rows=rows)
        made[month.month] = recurring.follow_month(con, own, carried, month, Taxonomy())
        carried = made[month.month] | {"enriched_transactions": own}
    return made


@pytest.fixture(scope="module")
def followed():
    with sql.connect() as con:
        return follow(con, statement(con, {who: life for who, (life, _) in (PLANS | REPEATS).items()}), MONTHS)


def rows_of(followed, table, who):
    return [(m, row) for m, made in followed.items() for row in made[table].to_pylist() if row["customer_id"] == who]


def news(rows):
    plans = [(month, row) for month, row in rows if row["is_subscription"]]
    new = [(month, "new", float(row["price"]), row["cadence"]) for month, row in plans if row["is_new"]]
    return sorted(new + [(month, "was", row["previous_price"]) for month, row in plans if row["previous_price"]])


@pytest.mark.parametrize("who", PLANS)
def test_what_is_said_of_a_subscription(followed, who):
    assert news(rows_of(followed, "recurring_payments", who)) == PLANS[who][1]


def test_bills_and_orders_are_followed_and_a_run_lapses(followed):
    last = {row["customer_id"]: row for row in followed[6]["recurring_payments"].to_pylist()}
    assert (last["bill"]["usual_price"], last["bill"]["is_fixed"]) == (70, False)
    assert (last["standing_order"]["cadence"], last["standing_order"]["charges"]) == ("monthly", 6)
    assert not {"known_trade", "shopping", "irregular"} & last.keys()


def test_a_yearly_plan_renews_and_a_shop_is_only_visited_again(con):
    lives = {
        "plan": [("2024-03-10", 100, {"mcc": "5815"}), ("2025-03-11", 120, {"mcc": "5815"})],
        "shop": [("2024-03-10", 100, {}), ("2025-03-14", 120, {})],
    }
    made = follow(con, statement(con, lives), [date(2024, 3, 1), date(2025, 2, 1), date(2025, 3, 1)])
    assert [news(rows_of(made, "recurring_payments", who)) for who in lives] == [[(3, "was", 100)], []]


@pytest.mark.parametrize("who", REPEATS)
def test_equal_charges(followed, who):
    found = rows_of(followed, "repeated_charges", who)
    assert [(m, row["charges"], row["is_often_twice"], row["own_other_repeats"]) for m, row in found] == REPEATS[who][1]


SLIPPING = ("01-31", "03-03", "03-31", "04-30", "06-02")
# Each life, its cadence, and its paced income from February to June.
INCOMES = {
    "slips": (on(3000, *SLIPPING), "monthly", [3000] * 5),
    "slips_past_a_bonus": (on(3000, *SLIPPING) + on(1500, "05-20"), "monthly", [3000] * 5),
    "cut": (monthly(28, [3000] * 5 + [2000]), "monthly", [3000] * 4 + [2000]),
    "missed": (monthly(5, [3000] * 5), "monthly", [3000] * 4 + [0]),
    "thirteenth": (monthly(5, [3000] * 6) + on(1500, "06-20"), "monthly", [3000] * 5),
    "four_weekly": (every(28, "2025-01-03", [2800] * 7), "four_weekly", [3043.75] * 5),  # 100 a day
    "weekly": (every(7, "2025-01-03", [700] * 26), "weekly", [3043.75] * 5),
    "advance": (monthly(20, [1200] * 6) + monthly(5, [1800] * 6), "twice_monthly", [3000] * 5),
    "with_interest": (monthly(5, [3000] * 6) + monthly(28, [7] * 6), "monthly", [3007] * 5),
    "freelance": (on(900, "01-04", "01-09", "03-20", "04-02", "04-05", "06-27"), None, [0, 900, 1800, 0, 900]),
}


def test_income_is_paced_by_its_streams(con):
    rows = statement(con, {who: life for who, (life, *_) in INCOMES.items()}, sign=1, category="income")
    payments = con.from_arrow(income.income_payments(con, rows)).project("*, date_trunc('month', day)::DATE AS month")
    made = income.income_streams(con, payments, MONTHS)
    streams = {row["customer_id"]: row for row in made["income_streams"].to_pylist()}
    paced = {(row["customer_id"], row["paced_month"]): row["paced_income"] for row in made["paced_income"].to_pylist()}
    for who, (_, cadence, expected) in INCOMES.items():
        assert streams.get(who, {}).get("cadence") == cadence, who
        assert [float(paced.get((who, month), 0)) for month in MONTHS[1:]] == pytest.approx(expected, abs=0.02), who
    assert [who for who, stream in streams.items() if stream["is_overdue"]] == ["missed"]
