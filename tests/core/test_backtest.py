from datetime import date

import numpy as np
import pandas as pd
import pytest

from nudge_core import sql
from nudge_core.anomalies.interface import AnomalySettings, Study
from nudge_core.backtest import peers, planting, scoring
from nudge_core.features.series import Panel
from nudge_core.taxonomy import Taxonomy

JUNE = pd.Timestamp("2025-06-01")


def truth(*rows):
    frame = pd.DataFrame(rows, columns=["customer_id", "role", "category", "starts", "size"])
    return frame.assign(starts=pd.to_datetime(frame.starts), scale=1000.0, parts=4, ends=JUNE)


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
    at_once = planting.plant(con, rows, troubles.assign(parts=1), date(2025, 5, 1))
    assert (planted["amount"].to_pylist()[4:], at_once["amount"].to_pylist()[4:]) == ([-30] * 4, [-120])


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


def test_peers_add_most_when_they_are_alike_and_nothing_when_the_excess_chooses_them():
    """Tenants spend half of their income on the home and owners a twentieth, at any income."""
    rng, taxonomy, is_tenant = np.random.default_rng(0), Taxonomy(), np.arange(600) % 2
    months = tuple(date(2025, month, 1) for month in range(1, 13))
    panel = Panel(pd.DataFrame(index=range(600)), taxonomy.series, months, np.zeros((600, len(taxonomy.series), 12)))
    panel["revenue"][:] = panel["expenses"][:] = rng.lognormal(8, 0.5, (600, 1))
    panel["home_share"][:] = (np.where(is_tenant, 0.5, 0.05) * rng.lognormal(0, 0.1, 600))[:, None]

    planted = peers.with_excess(panel, taxonomy, np.full(600, "home"), panel["revenue"][:, 0])
    assert planted["home_share"] == pytest.approx((panel["home_share"] + 1) / 2)
    assert planted["result"] == pytest.approx(-panel["revenue"])

    groupings = {
        "kinds": lambda _: is_tenant,
        "everyone": lambda _: 0 * is_tenant,
        "by the excess": lambda customers: (customers["home_share"][:, 0] > 0.2).astype(int),
    }
    found = peers.excesses_found(panel, is_tenant[:, None], groupings, Study("default", taxonomy, AnomalySettings()))
    assert found["kinds"] > 0.95
    assert 0.5 < min(found["everyone"], found["by the excess"]) <= max(found["everyone"], found["by the excess"]) < 0.8
