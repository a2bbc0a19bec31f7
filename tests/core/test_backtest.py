from datetime import date

import pandas as pd

from nudge_core import sql
from nudge_core.backtest import planting, scoring
from nudge_core.taxonomy import Taxonomy

JUNE = pd.Timestamp("2025-06-01")


def truth(*rows):
    frame = pd.DataFrame(rows, columns=["customer_id", "role", "category", "starts", "size"])
    return frame.assign(starts=pd.to_datetime(frame.starts), scale=1000.0, ends=JUNE)


def test_troubles_are_planned_only_where_they_can_happen():
    months = pd.date_range("2024-07", periods=12, freq="MS")
    rows = [(f"c{who}", month, 100.0 * (who % 2)) for who in range(40) for month in months[9 * (who == 0) :]]
    series = pd.DataFrame(rows, columns=["customer_id", "month", "card_expenses"]).assign(revenue=0.0, expenses=500.0)
    series = series.assign(**{f"{c}_spent": 250.0 * (c in ("food", "health")) for c in Taxonomy().spending})
    planned = planting.plan_troubles(series, Taxonomy(), seed=0, share=1).set_index("customer_id")
    assert planned.index[planned.role == planting.UNTOUCHED].tolist() == ["c0"]  # a newcomer
    assert set(planned.role) == {planting.UNTOUCHED, *planting.TROUBLES} - {"income_drop"}
    assert all(int(who[1:]) % 2 for who in planned.index[planned.role == "card_surge"])
    rises = planned[planned.role == "category_rise"]
    assert (set(rises.category), set(rises.starts)) == ({"food"}, {pd.Timestamp("2025-04-01")})


def test_planting_by_hand(con):
    rows = sql.query(
        con,
        """SELECT unnest(['cut', 'loans', 'later', 'left']) AS customer_id, TIMESTAMP '2025-05-05' AS "timestamp",
               1000::DECIMAL(18, 2) AS amount, 'income' AS category, 'account' AS instrument, '' AS subcategory,
               false AS is_instalment, false AS is_reversed""",
    )
    troubles = truth(
        ("cut", "income_drop", None, "2025-04", 0.6),
        ("loans", "debt_growth", "debt", "2025-03", 0.04),
        ("later", "category_rise", "food", "2025-06", 0.2),
        ("absent", "chronic_excess", "food", None, 0.5),
    )
    planted = planting.plant(con, rows, troubles, date(2025, 5, 1))
    totals = planted.to_pandas().groupby("customer_id").amount.sum().to_dict()
    assert (totals, planted.schema) == ({"cut": 600, "loans": 1000 - 3 * 40, "later": 1000, "left": 1000}, rows.schema)


def test_a_tripled_habit_is_its_own_purchases_and_no_others(con):
    rows = sql.query(
        con,
        """SELECT 'c' AS customer_id, TIMESTAMP '2025-05-05' AS "timestamp", -10::DECIMAL(18, 2) AS amount,
               unnest(['food', 'food', 'home']) AS category, 'account' AS instrument, '' AS subcategory,
               false AS is_instalment, false AS is_reversed""",
    )
    planted = planting.plant(con, rows, truth(("c", "habit_tripled", "food", "2025-04", 3)), date(2025, 5, 1))
    assert planted["amount"].to_pylist() == [-30, -30, -10]


def test_a_trouble_counts_only_by_its_own_rule_and_in_its_own_months(con):
    troubles = truth(*((who, "category_rise", "food", "2025-04", 0) for who in ("prompt", "fades", "wrong", "early")))
    alerts = pd.DataFrame(
        [
            *(("prompt", "excess_food", month) for month in ("2025-05", "2025-06")),
            ("fades", "excess_food", "2025-04"),
            ("wrong", "excess_home", "2025-06"),
            ("early", "excess_food", "2025-03"),
        ],
        columns=["customer_id", "rule", "month"],
    ).assign(month=lambda rows: pd.to_datetime(rows.month), kind="warning")
    found = scoring.score_troubles(con, alerts, troubles).set_index("customer_id").drop(columns="role").fillna(-1)
    assert found.T.to_dict("list") == {
        "prompt": [True, True, 1],
        "fades": [False, True, 0],
        "wrong": [False, False, -1],
        "early": [False, False, -1],
    }
    assert scoring.warned_by_month(con, alerts, troubles[["customer_id"]].assign(month=JUNE)).tolist() == [0.5]
