"""Showing customers to their peers' judges, and laying out all that the rules may ask about."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies.detectors import DETECTORS, Judge, RuleSet
from nudge_core.anomalies.norms import Grouped, Norms, budgets_under
from nudge_core.anomalies.peers import EVERYONE, Budgets
from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.threads import blocks, in_threads
from nudge_core.taxonomy import Taxonomy

BLOCK = 1_024


def _by_group(customers: Budgets, labels: Array, judges: dict[int, Judge]) -> dict[str, Array]:
    """A label that the sample lacks is judged by everyone."""
    members = {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist() or [min(judges)]}
    parts = [(label, rows[block]) for label, rows in members.items() for block in blocks(len(rows), BLOCK)]

    def judged(label: int, rows: Array) -> dict[str, Array]:
        return judges[label if label in judges else EVERYONE](customers.take(rows))

    def keep(rows: Array, measures: dict[str, Array]) -> None:
        for key, values in measures.items():
            found[key][rows] = values

    first = judged(*parts[0])
    found = {key: np.empty((len(customers), *values.shape[1:]), values.dtype) for key, values in first.items()}
    keep(parts[0][1], first)
    in_threads(lambda part: keep(part[1], judged(*part)), parts[1:])
    return found


def weigh_evidence(customers: Grouped, norms: Norms, taxonomy: Taxonomy) -> tuple[pa.Table, pd.DataFrame]:
    """`evidence` has a row for each customer and variable; `situation` has one for each customer."""
    own = budgets_under(customers.panel, norms.rule_set, norms.first_month, norms.min_scale)
    found = _by_group(own, customers.segments, norms.segments) | _by_group(own, customers.shapes, norms.shapes)
    if norms.rule_set == "default":
        found |= _against_income_band(own, norms, found)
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
    return _long_table(ids, own.variables, found), situation


def _against_income_band(own: Budgets, norms: Norms, found: dict[str, Array]) -> dict[str, Array]:
    """Overspenders who were clustered together are each other's normal, so similar incomes are asked as well."""
    broad = _by_group(own, np.searchsorted(norms.band_edges, own.scale), norms.bands)
    # The band may correct the peer group's score, in either direction, to within a standard deviation of its own.
    is_overruled = (broad["level_z"] - 1 > found["level_z"]) & (broad["level_z"] > 0) | (found["peers"] == 0)
    chosen = {key: np.where(is_overruled, values, found[key]) for key, values in broad.items()}
    own_z = np.where(found["peers"] == 0, broad["level_z"], found["level_z"])
    return {**chosen, "level_z": np.clip(own_z, broad["level_z"] - 1, broad["level_z"] + 1)}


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


def anomaly_scores(con: sql.Connection, evidence: sql.Table, situation: sql.Table, rule_set: RuleSet) -> pa.Table:
    """Every detector's scores in one shape. A variable that a customer has never had isn't scored."""
    detectors = DETECTORS[rule_set]
    second = "variable || '_change', change_z" if rule_set == "default" else "variable || '_trend', trend_z"
    return sql.query(
        con,
        f"""
        WITH scores(customer_id, detector, variable, score, threshold) AS (
            SELECT customer_id, 'modified_z', variable, level_z, {detectors.z_threshold}
            FROM evidence WHERE average <> 0
            UNION ALL
            SELECT customer_id, 'modified_z', {second}, {detectors.z_threshold} FROM evidence WHERE average <> 0
            UNION ALL
            SELECT customer_id, 'dtw', variable, dtw_z, {detectors.dtw_threshold} FROM evidence WHERE dtw_z NOTNULL
            UNION ALL
            SELECT customer_id, 'mahalanobis', 'budget', mahalanobis, mahalanobis_threshold FROM situation
            UNION ALL
            SELECT customer_id, 'isolation_forest', 'trends', forest, forest_threshold FROM situation
        )
        SELECT *, score > threshold AS is_anomaly FROM scores
        """,
        evidence=evidence,
        situation=situation,
    )
