"""The chance that a customer buys nothing in the next three months, learned from those who went quiet before."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array, Model

RECENT_MONTHS = QUIET_MONTHS = 3
MIN_EARLIER_MONTHS = 3
# The months that the signs are read from, and the number of earlier months whose outcomes are learned.
SIGN_MONTHS, LESSON_MONTHS = 12, 6
HISTORY_MONTHS = SIGN_MONTHS + LESSON_MONTHS + QUIET_MONTHS
MIN_OUTCOMES = 10
FADING_CHANCE = 0.5
# Until enough customers have gone quiet to learn from, these shares of their earlier selves count as fading.
FADING_FREQUENCY, FADING_BREADTH = 0.6, 0.75


def _signs(con: sql.Connection, activity: sql.Table, month: date) -> pd.DataFrame:
    """Of everyone who bought lately. They are rates, so that they mean the same whatever the length of the history."""
    now, recent = sql.literal(month), sql.literal(shift(month, 1 - RECENT_MONTHS))
    return sql.query_frame(
        con,
        f"""
        WITH totals AS (
            SELECT customer_id, date_diff('month', min(month), {now}) + 1 AS months, count(*) AS active_months,
                sum(frequency) AS orders, sum(frequency) FILTER (month >= {recent}) AS recent_orders,
                sum(breadth) AS kinds, sum(purchased)::DOUBLE AS spent,
                {sql.literal(shift(month, 1))} - max(last_purchase)::DATE AS days
            FROM activity WHERE month BETWEEN {sql.literal(shift(month, 1 - SIGN_MONTHS))} AND {now}
            GROUP BY customer_id HAVING recent_orders > 0
        )
        SELECT customer_id, ln(days) AS recency, active_months / (months + 1) AS regularity,
            ln(orders / (months + 1)) AS pace, ln(recent_orders) AS recent_pace, ln(kinds / (months + 1)) AS breadth,
            ln(1 + spent / (months + 1)) AS spending, 1 / months AS newness
        FROM totals ORDER BY customer_id
        """,
        activity=activity,
    ).set_index("customer_id")


def fit_fading(con: sql.Connection, activity: sql.Table, month: date, first_month: date) -> Model:
    """A logistic regression on the months whose outcome is known by `month`; empty while few have gone either way."""
    from sklearn.linear_model import LogisticRegression

    signs, outcomes = [], []
    for then in (shift(month, -QUIET_MONTHS - back) for back in range(LESSON_MONTHS)):
        if then >= shift(first_month, RECENT_MONTHS - 1):
            after = f"month > {sql.literal(then)} AND month <= {sql.literal(shift(then, QUIET_MONTHS))}"
            buyers = sql.query_frame(con, f"SELECT customer_id FROM activity WHERE {after}", activity=activity)
            signs.append(_signs(con, activity, then))
            outcomes.append(~signs[-1].index.isin(buyers.customer_id))
    went_quiet = np.concatenate([np.zeros(0, dtype=bool), *outcomes])
    if np.bincount(went_quiet, minlength=2).min() < MIN_OUTCOMES:
        return {}
    values = pd.concat(signs).to_numpy()
    centre, spread = values.mean(axis=0), values.std(axis=0) + 1e-9
    fitted = LogisticRegression().fit((values - centre) / spread, went_quiet)
    weights = fitted.coef_[0] / spread
    return {"weights": weights, "intercept": float(fitted.intercept_[0] - weights @ centre)}


def _chances(model: Model, signs: pd.DataFrame) -> Array:
    if not model:
        return np.full(len(signs), np.nan)
    return (1 + np.tanh((signs.to_numpy() @ model["weights"] + model["intercept"]) / 2)) / 2


def momentum(con: sql.Connection, activity: sql.Table, month: date, model: Model) -> pa.Table:
    """For each customer who bought both lately and before: that chance, and how their purchases have changed."""
    recent, signs = sql.literal(shift(month, 1 - RECENT_MONTHS)), _signs(con, activity, month)
    chances = pa.table(
        {
            "customer_id": pa.array(signs.index, pa.string()),
            "quiet_chance": pa.array(_chances(model, signs).round(6), from_pandas=True),
        }
    )
    return sql.query(
        con,
        f"""
        WITH periods AS (
            SELECT customer_id, date_diff('month', min(month), {recent}) AS earlier_months,
                sum(frequency) FILTER (month >= {recent}) / sum(frequency) FILTER (month < {recent}) AS frequency,
                sum(breadth) FILTER (month >= {recent}) / sum(breadth) FILTER (month < {recent}) AS breadth
            FROM activity GROUP BY customer_id
        )
        SELECT customer_id, round(frequency * earlier_months / {RECENT_MONTHS}, 6) AS frequency_ratio,
            round(breadth * earlier_months / {RECENT_MONTHS}, 6) AS breadth_ratio,
            coalesce(
                quiet_chance >= {FADING_CHANCE},
                frequency_ratio <= {FADING_FREQUENCY} AND breadth_ratio <= {FADING_BREADTH}
            ) AS is_fading, quiet_chance
        FROM periods JOIN chances USING (customer_id)
        WHERE earlier_months >= {MIN_EARLIER_MONTHS} AND frequency IS NOT NULL
        """,
        activity=activity,
        chances=chances,
    )
