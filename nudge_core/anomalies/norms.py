"""What is normal in each peer group: the detectors, fitted once on the sample and then shown every customer."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from nudge_core.anomalies import change
from nudge_core.anomalies.detectors import DETECTORS, SHAPES, AnomalySettings, Detectors, Judge, RuleSet
from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.anomalies.peers import EVERYONE, Budgets, budgets, pool_segments
from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.numeric.threads import in_threads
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


def budgets_under(panel: Panel, rule_set: RuleSet, first_month: date, min_scale: float = 0.0) -> Budgets:
    joined_later = (panel.customers.first_month > pd.Timestamp(first_month)).to_numpy()
    return budgets(panel, joined_later if rule_set == "default" else None, min_scale)


def gather_peers(sample: Grouped, first_month: date, rule_set: RuleSet, settings: AnomalySettings) -> Peers:
    """By default, peers are customers who are still active, and small groups are pooled."""
    everyone = budgets_under(sample.panel, rule_set, first_month)
    rows, min_peers = np.arange(len(everyone)), 1
    if rule_set == "default":
        is_active = sample.panel.months_since("last_month")[:, -1] == 0
        rows, min_peers = np.flatnonzero(is_active & (everyone.months > 0)), settings.min_peers
    min_scale = MIN_SCALE_SHARE * float(np.nan_to_num(arrays.median(everyone.scale[rows])))
    return Peers(
        rule_set,
        first_month,
        min_scale,
        budgets_under(sample.panel, rule_set, first_month, min_scale).take(rows),
        pool_segments(sample.coordinates[rows], sample.segments[rows], min_peers),
        pool_segments(sample.coordinates[rows], sample.shapes[rows], min_peers),
    )


def _trend_spread(peers: Budgets, detectors: Detectors) -> Spread:
    """Trends count relative to this month's peers, so that a forest grown in another season still fits."""
    return fit_spread(detectors.trends(peers), floor=1e-3)


def fit_forests(peers: Peers, seed: int) -> Model:
    from nudge_core.anomalies.forest import fit_forest

    detectors = DETECTORS[peers.rule_set]
    groups = {segment: peers.budgets.take(rows) for segment, rows in peers.pools.items() if segment != EVERYONE}
    return {
        str(segment): fit_forest(_trend_spread(group, detectors).score(detectors.trends(group)), seed, detectors.trees)
        for segment, group in groups.items()
    }


@dataclass(frozen=True)
class Norms:
    """A judge for each segment, time-series cluster and band of income. It holds nothing of any one customer."""

    rule_set: RuleSet
    first_month: date
    min_scale: float
    segments: dict[int, Judge]
    shapes: dict[int, Judge]
    bands: dict[int, Judge]
    band_edges: Array


def _segment_judge(
    peers: Budgets, changes: change.ChangeReference, forest: Model, detectors: Detectors, taxonomy: Taxonomy
) -> Judge:
    from nudge_core.anomalies.forest import score_forest

    levels, ellipse = detectors.levels(peers, taxonomy), detectors.ellipse(peers)
    trends, latest = _trend_spread(peers, detectors), arrays.median(peers.amounts[..., -1], 0)

    def isolation(group: Budgets) -> Array:
        return score_forest(forest, trends.score(detectors.trends(group)))

    forest_threshold = detectors.forest_threshold(isolation(peers))
    return lambda group: {
        **change.measure_change(group, changes),
        **levels(group),
        "peer_latest": np.broadcast_to(latest, group.amounts.shape[:2]),
        "mahalanobis": ellipse.score(detectors.means(group)),
        "mahalanobis_threshold": np.full(len(group), ellipse.threshold),
        "forest": isolation(group),
        "forest_threshold": np.full(len(group), forest_threshold),
    }


def _shape_judge(peers: Budgets, detectors: Detectors) -> Judge:
    shapes = {variable: detectors.shape(peers, variable) for variable in SHAPES}

    def judge(group: Budgets) -> dict[str, Array]:
        scores = np.full(group.amounts.shape[:2], np.nan)
        for variable, shape in shapes.items():
            scores[:, group.variables.index(variable)] = shape.score(detectors.series(group, variable))
        return {"dtw_z": scores}

    return judge


def fit_norms(peers: Peers, forests: Model, taxonomy: Taxonomy) -> Norms:
    detectors, sample = DETECTORS[peers.rule_set], peers.budgets
    everyone = change.fit_change(sample)

    def segment_judge(segment: int, theirs: Budgets) -> Judge:
        # Trends are standardized, so a segment that had nobody at the last fit can borrow another's forest.
        forest: Model = forests.get(str(segment)) or next(iter(forests.values()), {})
        changes = everyone if segment == EVERYONE else change.fit_change(theirs, everyone)
        return _segment_judge(theirs, changes, forest, detectors, taxonomy)

    edges = np.array([arrays.quantile(sample.scale, band / INCOME_BANDS) for band in range(1, INCOME_BANDS)])
    bands = np.searchsorted(edges, sample.scale)
    segments = in_threads(lambda segment: segment_judge(segment, sample.take(peers.pools[segment])), peers.pools)
    return Norms(
        peers.rule_set,
        peers.first_month,
        peers.min_scale,
        segments=dict(zip(peers.pools, segments, strict=True)),
        shapes={shape: _shape_judge(sample.take(rows), detectors) for shape, rows in peers.shape_pools.items()},
        bands={band: detectors.levels(sample.take(bands == band), taxonomy) for band in range(INCOME_BANDS)},
        band_edges=edges,
    )
