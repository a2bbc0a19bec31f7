"""Running the detectors within peer groups, and laying out all that the rules may ask about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import arrays, sql
from nudge_core.anomalies import change
from nudge_core.anomalies.detectors import DETECTORS, SHAPES, AnomalySettings, RuleSet
from nudge_core.anomalies.modified_z import fit_spread
from nudge_core.anomalies.peers import EVERYONE, Budgets, budgets, pool_segments
from nudge_core.arrays import Array, Model
from nudge_core.features.series import Panel
from nudge_core.taxonomy import Taxonomy

INCOME_BANDS = 3
# Nobody's scale counts as less than this share of the median, or pennies would be material to a dormant account.
MIN_SCALE_SHARE = 0.1


@dataclass(frozen=True)
class Grouped:
    """Customers with their peer segment, their time-series cluster, and their place in the common space."""

    panel: Panel
    segments: Array
    shapes: Array
    coordinates: Array


@dataclass(frozen=True)
class Peers:
    """The sample that every customer is judged against. Pools are rows of `budgets`, by segment."""

    rule_set: RuleSet
    first_month: date
    min_scale: float
    budgets: Budgets
    pools: dict[int, Array]
    shape_pools: dict[int, Array]


def _budgets(panel: Panel, rule_set: RuleSet, first_month: date, min_scale: float = 0.0) -> Budgets:
    joined_later = (panel.customers.first_month > pd.Timestamp(first_month)).to_numpy()
    return budgets(panel, joined_later if rule_set == "default" else None, min_scale)


def gather_peers(sample: Grouped, first_month: date, rule_set: RuleSet, settings: AnomalySettings) -> Peers:
    """By default, peers are customers who are still active, and small groups are pooled."""
    everyone = _budgets(sample.panel, rule_set, first_month)
    rows, min_peers = np.arange(len(everyone)), 1
    if rule_set == "default":
        is_active = sample.panel.months_since("last_month")[:, -1] == 0
        rows, min_peers = np.flatnonzero(is_active & (everyone.months > 0)), settings.min_peers
    min_scale = MIN_SCALE_SHARE * float(np.nan_to_num(arrays.median(everyone.scale[rows])))
    return Peers(
        rule_set,
        first_month,
        min_scale,
        _budgets(sample.panel, rule_set, first_month, min_scale).take(rows),
        pool_segments(sample.coordinates[rows], sample.segments[rows], min_peers),
        pool_segments(sample.coordinates[rows], sample.shapes[rows], min_peers),
    )


def _standard_trends(customers: Budgets, peers: Budgets, rule_set: RuleSet) -> Array:
    """Relative to this month's peers, so that a forest grown in another season still fits."""
    trends = DETECTORS[rule_set].trends
    return fit_spread(trends(peers), floor=1e-3).score(trends(customers))


def fit_forests(peers: Peers, seed: int) -> Model:
    from nudge_core.anomalies.forest import fit_forest

    groups = {segment: peers.budgets.take(rows) for segment, rows in peers.pools.items() if segment != EVERYONE}
    trees = DETECTORS[peers.rule_set].trees
    return {str(s): fit_forest(_standard_trends(g, g, peers.rule_set), seed, trees) for s, g in groups.items()}


def _groups(labels: Array, pools: dict[int, Array], peers: Budgets) -> Iterator[tuple[int, Array, Budgets]]:
    """Each label, the rows that have it, and their peers. A label that the sample lacks is judged by everyone."""
    for label in np.unique(labels).tolist() or [EVERYONE]:
        yield label, np.flatnonzero(labels == label), peers.take(pools.get(label, pools[EVERYONE]))


def _by_group(
    customers: Budgets,
    labels: Array,
    pools: dict[int, Array],
    peers: Budgets,
    measure: Callable[[int, Budgets, Budgets], dict[str, Array]],
) -> dict[str, Array]:
    results: dict[str, Array] = {}
    for label, rows, theirs in _groups(labels, pools, peers):
        for key, values in measure(label, customers.take(rows), theirs).items():
            if key not in results:
                results[key] = np.empty((len(customers), *values.shape[1:]), dtype=values.dtype)
            results[key][rows] = values
    return results


def weigh_evidence(
    customers: Grouped, peers: Peers, forests: Model, taxonomy: Taxonomy
) -> tuple[pa.Table, pd.DataFrame]:
    """`evidence` has a row for each customer and variable; `situation` has one for each customer."""
    from nudge_core.anomalies.forest import score_forest

    detectors = DETECTORS[peers.rule_set]
    own = _budgets(customers.panel, peers.rule_set, peers.first_month, peers.min_scale)

    everyone = change.fit_change(peers.budgets)

    def within_segment(segment: int, group: Budgets, theirs: Budgets) -> dict[str, Array]:
        # Trends are standardized, so a segment that had nobody at the last fit can borrow another's forest.
        forest: Model = forests.get(str(segment)) or next(iter(forests.values()), {})
        ellipse = detectors.ellipse(theirs)
        scores, peer_scores = (
            score_forest(forest, _standard_trends(g, theirs, peers.rule_set)) for g in (group, theirs)
        )
        return {
            **change.measure_change(group, change.fit_change(theirs, everyone)),
            **detectors.levels(group, theirs),
            "peer_latest": np.broadcast_to(arrays.median(theirs.amounts[..., -1], 0), group.amounts.shape[:2]),
            "mahalanobis": ellipse.score(detectors.means(group)),
            "mahalanobis_threshold": np.full(len(group), ellipse.threshold),
            "forest": scores,
            "forest_threshold": np.full(len(group), detectors.forest_threshold(peer_scores)),
        }

    def within_shape(_: int, group: Budgets, theirs: Budgets) -> dict[str, Array]:
        scores = np.full(group.amounts.shape[:2], np.nan)
        for variable in SHAPES:
            shape = detectors.shape(theirs, variable)
            scores[:, group.variables.index(variable)] = shape.score(detectors.series(group, variable))
        return {"dtw_z": scores}

    found = _by_group(own, customers.segments, peers.pools, peers.budgets, within_segment)
    found |= _by_group(own, customers.shapes, peers.shape_pools, peers.budgets, within_shape)
    if peers.rule_set == "default":
        found |= _against_income_band(own, peers.budgets, found)
    found |= {
        "latest": own.amounts[..., -1],
        "average": arrays.mean(own.amounts),
        "trend": arrays.slope(own.amounts),
        "trend_t": change.trend_t(own.amounts),
    }
    ids = customers.panel.customers.customer_id
    per_customer = {key: found.pop(key).round(6) for key in list(found) if found[key].ndim == 1}
    situation = pd.DataFrame({"customer_id": ids, **_situation(customers.panel, own, found, taxonomy), **per_customer})
    return _long_table(ids, own.variables, found), situation


def _against_income_band(own: Budgets, peers: Budgets, found: dict[str, Array]) -> dict[str, Array]:
    """Overspenders who were clustered together are each other's normal, so similar incomes are asked as well."""
    edges = np.array([arrays.quantile(peers.scale, band / INCOME_BANDS) for band in range(1, INCOME_BANDS)])
    peer_bands = np.searchsorted(edges, peers.scale)
    pools = {band: np.flatnonzero(peer_bands == band) for band in range(INCOME_BANDS)}
    pools[EVERYONE] = np.arange(len(peers))
    levels = DETECTORS["default"].levels
    broad = _by_group(own, np.searchsorted(edges, own.scale), pools, peers, lambda _, a, b: levels(a, b))
    # The band may correct the peer group's score, in either direction, to within a standard deviation of its own.
    is_overruled = (broad["level_z"] - 1 > found["level_z"]) & (broad["level_z"] > 0) | (found["peers"] == 0)
    chosen = {key: np.where(is_overruled, values, found[key]) for key, values in broad.items()}
    return {**chosen, "level_z": np.clip(found["level_z"], broad["level_z"] - 1, broad["level_z"] + 1)}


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
    people, slots = np.divmod(np.arange(len(ids) * len(variables)), len(variables))
    return pa.table(
        {
            "customer_id": pa.array(ids, pa.string()).take(people),
            "variable": pa.array(variables).take(slots),
            # NULL, not NaN: in SQL, NaN is greater than every threshold.
            **{key: pa.array(values.ravel().round(4), from_pandas=True) for key, values in measures.items()},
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
