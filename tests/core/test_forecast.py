"""The forecast, on accounts whose months are known."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import beta, norm

from nudge_core import sql
from nudge_core.alerts.firing import fire_rules, rule_sources
from nudge_core.alerts.rules import load_rules
from nudge_core.alerts.settings import AlertSettings
from nudge_core.cashflow import calibration, dips, scoring
from nudge_core.cashflow.forecast import forecast_accounts, plain_forecasts
from nudge_core.cashflow.forest import fit_quantile_forest, forest_quantiles
from nudge_core.cashflow.history import account_history
from nudge_core.cashflow.settings import CashflowSettings
from nudge_core.months import shift
from nudge_core.taxonomy import Taxonomy

START, SETTINGS = date(2025, 1, 1), CashflowSettings()


def balances_of(con, rows):
    """`rows` are of a customer, a month's number, the opening, lowest and closing balance, and other columns."""
    frame = pd.DataFrame(
        {
            "customer_id": customer,
            "account_id": "main",
            "instrument": "account",
            "month": (month := shift(START, number)),
            **{"opening_balance": opening, "lowest_balance": lowest, "closing_balance": closing},
            **{"mean_balance": closing, "money_in": 1000, "money_out": 1000 + opening - closing, "payments": 9},
            **{"lowest_on": month + timedelta(days=19), "last_moved_in": month, "days_below_zero": 5 * (lowest < 0)},
            **{"interest_paid": 0, "fees_paid": 0, "is_credible": True, **dict(*more)},
        }
        for customer, number, opening, lowest, closing, *more in rows
    )
    return sql.query(con, "SELECT * REPLACE (closing_balance::DECIMAL(18, 2) AS closing_balance) FROM f", f=frame)


def expected(*payments):
    """Each is a customer, a day of July, an amount, a merchant, and whether it is rare."""
    names = (
        "customer_id",
        "expected_on",
        "amount",
        "merchant",
        "is_rare",
        "account_id",
        "instrument",
        "category",
        "subcategory",
    )
    kinds = (pa.string(), pa.date32(), pa.float64(), pa.string(), pa.bool_(), *[pa.string()] * 4)
    rows = [(who, date(2025, 7, day), *rest, "main", "account", "home", None) for who, day, *rest in payments]
    return pa.Table.from_pylist(
        [dict(zip(names, row, strict=True)) for row in rows], pa.schema(zip(names, kinds, strict=True))
    )


def july(con, rows, *payments):
    found = plain_forecasts(con, balances_of(con, rows), expected(*payments), date(2025, 6, 1))
    return {row["customer_id"]: row for row in found.to_pylist()}


def steady(customer, balance, dip, **more):
    return [(customer, number, balance, balance - dip, balance, more) for number in range(6)]


def test_the_plain_rule_is_the_median_dip(con):
    rows = [("a", number, 5000, 5000 - dip, 5000) for number, dip in enumerate([100, 900, 300, 200, 400, 0])]
    found = july(con, [*rows, ("new", 5, 5000, 5000, 5000)])
    assert found["a"]["lowest_from"] < found["a"]["lowest_balance"] == 4750 < found["a"]["lowest_to"]
    assert 0 < found["a"]["safe_to_save"] < 5000 - 900
    assert (found["a"]["shortfall_on"], found["new"]["safe_to_save"]) == (None, 0)


def test_a_yearly_bill_before_payday_is_named_with_its_day(con):
    month = [(3, -700, "Landlord", False), (4, -10, "Music", False), (25, 1000, "Employer", False)]
    payments = [(who, *payment) for who in "ab" for payment in [*month, (6, -290, "Power", False)]]
    found = july(con, steady("a", 1200, 1000) + steady("b", 1200, 1000), *payments, ("a", 12, -600, "Insurer", True))
    shown = ("lowest_balance", "shortfall_on", "merchant", "payment", "safe_to_save", "is_stretched")
    assert [found["a"][key] for key in shown] == [-400, date(2025, 7, 12), "Insurer", 600, 0, True]
    assert [found["b"][key] for key in shown[:4]] == [200, None, None, None]
    assert found["a"]["shortfall_chance"] > 0.9 > 0.2 > found["b"]["shortfall_chance"]


def test_an_overdraft_costs_its_interest_and_the_fees_beyond_the_usual(con):
    charges = [(50, 0, 10), (50, 0, 10), (-20, 0, 10), (50, 3, 25), (-20, 0, 10), (-30, 4, 10)]
    rows = [("a", n, 90, low, 90, {"interest_paid": i, "fees_paid": f}) for n, (low, i, f) in enumerate(charges)]
    found = july(con, rows + steady("a", 9000, 10, account_id="second", payments=20))["a"]
    assert [found[key] for key in ("overdraft_months", "overdraft_days", "overdraft_cost")] == [3, 15, 3 + 15 + 4]
    assert (found["account_id"], found["safe_to_save"]) == ("second", 0)


def test_dips_that_are_made_up_within_the_day_bring_no_warning(con):
    rows = steady("swept", 1, 500, days_below_zero=0) + steady("overdrawn", 1, 500)
    forecasts = plain_forecasts(con, balances_of(con, rows), expected(), date(2025, 6, 1))
    situation = pd.DataFrame({"customer_id": ["swept", "overdrawn"], "scale": 1000.0, "is_active": True})
    situation["is_complete"] = True
    rules = [rule for rule in load_rules(AlertSettings(), Taxonomy()) if rule.id == "shortfall_ahead"]
    fired = fire_rules(con, rules, rule_sources(Taxonomy(), cash_forecast=forecasts, situation=situation))
    assert fired["customer_id"].to_pylist() == ["overdrawn"]


def test_a_deposit_that_was_emptied_does_not_fall_short(con):
    rows = [("a", 3, 9000, 0, 0, {"payments": 1}), *(("a", number, 0, 0, 0, {"payments": 0}) for number in (4, 5))]
    found = july(con, rows)["a"]
    assert (found["lowest_from"], found["shortfall_chance"], found["is_stretched"]) == (0, 0, False)


def test_a_loan_or_a_card_is_no_overdraft(con):
    debts = steady("a", -8000, 50, account_id="loan", payments=0) + steady(
        "a", -500, 99, account_id="visa", instrument="credit_card"
    )
    found = july(con, steady("a", 5000, 100) + debts)["a"]
    assert (found["account_id"], found["is_stretched"], found["overdraft_months"]) == ("main", False, 0)


def test_the_forest_finds_known_quantiles():
    random = np.random.default_rng(0)
    inputs = random.integers(0, 2, (4000, 2)).astype(np.float32)
    outcomes = np.maximum(inputs[:, 0] + (0.5 + inputs[:, 1]) * random.normal(size=4000), 0)
    levels, points = np.array([0.1, 0.4, 0.9]), np.array([[0, 0], [1, 0], [1, 1]])
    found = forest_quantiles(fit_quantile_forest(inputs, outcomes, 0), points, levels)
    assert found == pytest.approx(np.maximum(norm.ppf(levels, points[:, :1], 0.5 + points[:, 1:]), 0), abs=0.12)
    assert found[0, 1] == 0


def test_months_in_a_row_learn_and_keep_their_word(con):
    """People take out a share of what they hold, which the median rule can't see."""
    random = np.random.default_rng(1)
    held = random.lognormal(8, 0.6, (150, 16)).round()
    lows = (held * (1 - random.beta(6, 10, held.shape))).round()
    balances = balances_of(
        con, [(f"c{i}", n, held[i, n], lows[i, n], held[i, n + 1]) for i in range(150) for n in range(15)]
    )
    model, counts, made, fits = {}, {}, [], []
    for number in range(14):
        month = shift(START, number)
        if made:
            outcomes = sql.query(con, scoring.OUTCOMES, forecasts=made[-1], balances=balances)
            counts = calibration.count_outcomes(counts, outcomes, number + 1)
        if dips.reason_to_fit(model, month, number + 1, 150 * number, 150, SETTINGS.refit_months):
            examples = sql.query(con, scoring.OUTCOMES, forecasts=pa.concat_tables(made), balances=balances)
            model, counts, fits = dips.fit_dips(examples, month, 150, 0), counts if model else {}, [*fits, number + 1]
        chosen = calibration.calibrate(counts, number + 1, SETTINGS)
        found = forecast_accounts(con, account_history(con, balances, month), expected(), model, chosen)
        made.append(found.append_column("month", pa.repeat(month, len(found))))
    score = scoring.score(scoring.total_outcomes(con, pa.concat_tables(made[6:]), balances))
    assert fits == [6, 9, 12]
    assert score["error_over_median_rule"] < 0.6
    assert score["range_coverage"] == pytest.approx(SETTINGS.coverage, abs=0.05)
    assert score["overdrawing_offers"] < 0.02
    best_possible = beta.ppf(SETTINGS.max_risk, 10, 6) / beta.mean(10, 6)
    assert 0.6 * best_possible < score["spare_money_offered"] < best_possible
