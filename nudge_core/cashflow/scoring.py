"""Forecasts beside what then happened."""

from collections.abc import Mapping
from decimal import Decimal

from nudge_core import sql

# Over `forecasts` and `balances`, each with its `month`.
OUTCOMES = """
    SELECT forecasts.* EXCLUDE (month), month(balances.month) AS calendar_month, balances.month,
        forecasts.closing_balance::DOUBLE AS balance, balances.lowest_balance::DOUBLE AS actual,
        greatest(balance - actual, 0) AS dip
    FROM forecasts JOIN balances USING (customer_id, account_id)
    WHERE balances.month = forecasts.month + INTERVAL 1 MONTH
"""


def total_outcomes(con: sql.Connection, forecasts: sql.Table, balances: sql.Table) -> dict[str, Decimal]:
    """Exact sums, so that those of several shards add up to the same however they are split."""
    totals = {
        "forecasts": "1",
        "error": "abs(lowest_balance - actual)",
        "rule_error": "abs(balance - usual_dip - actual)",
        "covered": "actual BETWEEN lowest_from - 0.005 AND lowest_to + 0.005",
        "offers": "safe_to_save > 0",
        "overdrawing": "safe_to_save > greatest(actual, 0)",
        "safely_offered": "if(safe_to_save <= actual, safe_to_save, 0)",
        "spare": "greatest(actual, 0)",
        "expected_shortfalls": "shortfall_chance",
        "shortfalls": "actual < 0",
    }
    sums = ", ".join(f"coalesce(sum(({value})::DECIMAL(28, 3)), 0) AS {name}" for name, value in totals.items())
    return sql.query_row(con, f"SELECT {sums} FROM ({OUTCOMES})", forecasts=forecasts, balances=balances)


def score(totals: Mapping[str, Decimal]) -> dict[str, float]:
    """Each figure that has something to be a share of."""
    shares = {
        "mean_error": ("error", "forecasts"),
        "error_over_median_rule": ("error", "rule_error"),
        "range_coverage": ("covered", "forecasts"),
        "overdrawing_offers": ("overdrawing", "offers"),
        "spare_money_offered": ("safely_offered", "spare"),
        "expected_shortfall_share": ("expected_shortfalls", "forecasts"),
        "shortfall_share": ("shortfalls", "forecasts"),
    }
    return {
        name: round(float(totals[part] / totals[whole]), 4) for name, (part, whole) in shares.items() if totals[whole]
    }
