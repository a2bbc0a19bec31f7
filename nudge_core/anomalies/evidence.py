"""Showing customers to their peers' judges, and laying out all that the rules may ask about."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies.detectors import DETECTORS
from nudge_core.anomalies.interface import RuleSet, judge_by_group
from nudge_core.anomalies.norms import Grouped, Norms, budgets_under
from nudge_core.anomalies.peers import Budgets
from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import Taxonomy


def weigh_evidence(con: sql.Connection, customers: Grouped, norms: Norms) -> dict[str, sql.Table]:
    """`anomaly_scores`; `evidence`, with a row for each customer and variable; and each customer's `situation`."""
    taxonomy, found = norms.study.taxonomy, dict[str, Array]()
    own = budgets_under(customers.panel, norms.study, norms.first_month, norms.min_scale)
    for among, judges in norms.judges.items():
        found |= judge_by_group(own, customers.labels(among), judges)
    found |= {
        "latest": own.amounts[..., -1],
        "average": arrays.mean(own.amounts),
        "trend": arrays.slope(own.amounts),
        # It sees a slow climb, which inflates the noise that `change_z` divides by.
        "trend_t": arrays.slope_t(own.amounts),
    }
    ids = customers.panel.customers.customer_id
    per_customer = {key: found.pop(key).round(6) for key in list(found) if found[key].ndim == 1}
    situation = pd.DataFrame({"customer_id": ids, **_situation(customers.panel, own, found, taxonomy), **per_customer})
    tables: dict[str, sql.Table] = {"evidence": _long_table(ids, own.variables, found), "situation": situation}
    return {"anomaly_scores": _anomaly_scores(con, tables, norms.study.rule_set), **tables}


def _situation(panel: Panel, own: Budgets, found: dict[str, Array], taxonomy: Taxonomy) -> dict[str, Array]:
    def of(variable: str, measure: str) -> Array:
        return found[measure][:, own.variables.index(variable)]

    protected = [np.maximum(of(c, "recent") - of(c, "usual"), 0) for c in taxonomy.protected if c in own.variables]
    debt_rise = np.fmax(np.fmax(of("debt", "recent"), of("debt", "latest")) - of("debt", "usual"), 0)
    results = [of("result", measure) for measure in ("average", "recent", "latest")]
    return {
        "months": own.months,
        "is_active": panel.months_since("last_month")[:, -1] == 0,
        "has_income": own.has_income,
        "scale": own.scale.round(2),
        "revenue_mean": of("revenue", "average").round(2),
        "expenses_mean": of("expenses", "average").round(2),
        "result_mean": of("result", "average").round(2),
        "result_recent": of("result", "recent").round(2),
        "peer_result": of("result", "peer_amount").round(2),
        "debt_share_mean": of("debt", "share").round(6),
        "deficit_months": (own["result"] < 0).sum(axis=1),
        "in_deficit": np.fmin.reduce(results) < 0,
        "debt_is_growing": np.maximum(debt_rise, of("debt", "trend") * own.months) > 0.01 * own.scale,
        "protected_change": np.nansum([np.zeros(len(own)), *protected], axis=0).round(2),
    }


def _long_table(ids: pd.Series, variables: tuple[str, ...], measures: dict[str, Array]) -> pa.Table:
    """It empties `measures`, so that they aren't held twice."""
    people, slots = np.divmod(np.arange(len(ids) * len(variables)), len(variables))
    return pa.table(
        {
            "customer_id": pa.array(ids, pa.string()).take(people),
            "variable": pa.array(variables).take(slots),
            # NULL, not NaN: in SQL, NaN is greater than every threshold.
            **{key: pa.array(measures.pop(key).ravel().round(4), from_pandas=True) for key in list(measures)},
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
