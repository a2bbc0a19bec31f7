"""Showing customers to their peers' judges, and laying out all that the rules may ask about."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies.detectors import DETECTORS
from nudge_core.anomalies.interface import RuleSet, judge_by_group
from nudge_core.anomalies.last_year import a_year_before, debt_a_year_ago, is_seasonal
from nudge_core.anomalies.norms import Grouped, Norms, budgets_under
from nudge_core.anomalies.periods import PERIODS
from nudge_core.anomalies.situation import clear_fall, describe_situation, name_missed_pay, rise_lately
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# What the stage reads: of every month in the window, and of the month alone.
WINDOW_TABLES = ("series", "budget_parts")
MONTH_TABLES = ("customers", "feed_coverage", "paced_income")
MONEY = (
    "latest",
    "average",
    "trend",
    "recent",
    "recent_median",
    "usual",
    "change",
    "least_change",
    "swing",
    "offset_by",
)


def weigh_evidence(
    con: sql.Connection,
    customers: Grouped,
    norms: Norms,
    income_streams: sql.Table,
    old_series: sql.Table | None = None,
) -> dict[str, sql.Table]:
    """`anomaly_scores`; `evidence`, with a row for each customer and variable; and each customer's `situation`.

    `old_series` has the months that `a_year_before` asks for.
    """
    taxonomy, found = norms.study.taxonomy, dict[str, Array]()
    own = budgets_under(customers.panel, norms.study, norms.first_month).with_min_scale(norms.min_scale)
    for among, judges in norms.judges.items():
        found |= judge_by_group(own, customers.labels(among), judges)
    found |= {
        "latest": own.amounts[..., -1],
        "average": arrays.mean(own.amounts),
        "trend": arrays.slope(own.amounts),
        # It sees a slow climb, which inflates the noise that `change_z` divides by.
        "trend_t": arrays.slope_t(own.amounts),
    }
    last_year = None if old_series is None else a_year_before(con, old_series, customers.panel, taxonomy)
    found["is_seasonal"] = is_seasonal(own, found, last_year)
    is_named = own.among("card_expenses", *taxonomy.spending) & ~own.among("unclassified")
    for months in PERIODS:
        reimbursed = rise_lately(customers.panel["reimbursed"], months)[:, None]
        # Payments that had no category may have been given one, or have come into view on a card.
        relabelled = is_named * clear_fall(own["unclassified"], months)[:, None]
        offset = np.maximum(found["offset_by"], relabelled) + reimbursed
        np.copyto(found["offset_by"], offset, where=found["period_months"] == months)
    found["peer_bank_charges"] = np.full(len(own), norms.bank_charges)
    found["debt_a_year_ago"] = debt_a_year_ago(own, last_year)
    ids = customers.panel.customers.customer_id
    per_customer = {key: found.pop(key).round(6) for key in list(found) if found[key].ndim == 1}
    described = {"customer_id": ids, **describe_situation(customers.panel, own, found, taxonomy), **per_customer}
    situation = pa.table({key: pa.array(values, from_pandas=True) for key, values in described.items()})
    made: dict[str, sql.Table] = {
        "evidence": _long_table(ids, own.variables, found),
        "situation": name_missed_pay(con, situation, income_streams),
    }
    return {"anomaly_scores": _anomaly_scores(con, made, norms.study.rule_set), **made}


def _rounded(name: str, values: Array) -> Array:
    """Digits that mean nothing would be a third of the table."""
    return values.round(2 if name in MONEY else 4) if values.dtype.kind == "f" else values


def _long_table(ids: pd.Series, variables: tuple[str, ...], measures: dict[str, Array]) -> pa.Table:
    """It empties `measures`, so that they aren't held twice."""
    people, slots = np.divmod(np.arange(len(ids) * len(variables)), len(variables))
    return pa.table(
        {
            "customer_id": pa.array(ids, pa.string()).take(people),
            "variable": pa.array(variables).take(slots),
            # NULL, not NaN: in SQL, NaN is greater than every threshold.
            **{key: pa.array(_rounded(key, measures.pop(key).ravel()), from_pandas=True) for key in list(measures)},
        }
    )


def _anomaly_scores(con: sql.Connection, tables: dict[str, sql.Table], rule_set: RuleSet) -> pa.Table:
    """Every detector's scores in one shape."""
    selections = " UNION ALL ".join(
        f"""SELECT customer_id, {sql.literal(each.detector)} AS detector, {each.variable} AS variable,
            {each.score} AS score, {each.threshold} AS threshold FROM {each.table} WHERE {each.where}"""
        for detector in DETECTORS.values()
        for each in detector.scores.get(rule_set, ())
    )
    return sql.query(con, f"SELECT *, score > threshold AS is_anomaly FROM ({selections})", **tables)
