"""The algorithms side by side, in one space and on the same customers (methods A and C)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nudge_core.features.summary import CATEGORICAL_DEMOGRAPHICS
from nudge_core.numeric.arrays import Array
from nudge_core.segmentation import tuning
from nudge_core.segmentation.clustering import one_thread
from nudge_core.segmentation.space import numeric_columns, variable_group

GROUPS = ("money", "shares", "demographics")
MIN_STABILITY = 0.7
MIN_LEAD = 0.02
NEARLY_ALL = 0.95
# What `auto` asks of peer groups before it looks at what they find.
AUTO_NEEDS = "coverage >= 0.9 and clusters >= 3 and largest_share <= 0.7 and stability >= 0.6"
# A smaller lead in `excess_found` may be chance, and isn't worth moving everyone to new segments.
MIN_FOUND_LEAD = 0.02


def kruskal_wallis(values: Array, labels: Array) -> Array:
    """For each column: H, its p-value, and epsilon-squared, the share of the ranks' variance that clusters explain."""
    from scipy.stats import kruskal

    results = np.full((values.shape[1], 3), np.nan)
    alike: dict[bytes, list[int]] = {}  # columns that lack the same rows are tested in one call
    for column, is_missing in enumerate(np.isnan(values.T)):
        alike.setdefault(is_missing.tobytes(), []).append(column)
    for columns in map(np.array, alike.values()):
        known = ~np.isnan(values[:, columns[0]])
        own, clusters = values[known], labels[known]
        if len(np.unique(clusters)) > 1 and len(varied := columns[np.ptp(own[:, columns], axis=0) > 0]):
            h, p = kruskal(*(own[clusters == label][:, varied] for label in np.unique(clusters)), axis=0)
            results[varied] = np.column_stack([h, p, h / (len(own) - 1)])
    return results


def chi_squared(values: pd.Series, labels: Array) -> tuple[float, float, float]:
    """Chi-squared, its p-value, and Cramer's V."""
    from scipy.stats.contingency import association, chi2_contingency

    counts = pd.crosstab(values.to_numpy(), labels).to_numpy()
    if min(counts.shape) < 2:
        return np.nan, np.nan, np.nan
    result = chi2_contingency(counts, correction=False)
    return float(result.statistic), float(result.pvalue), float(association(counts, method="cramer"))


def variable_tests(features: pd.DataFrame, labels: Mapping[str, Array]) -> pd.DataFrame:
    """One row for each algorithm and variable: how well the clusters separate it, noise left out."""
    rows, numeric = [], numeric_columns(features)
    for algorithm, found in labels.items():
        covered, clusters = features[found >= 0], found[found >= 0]
        for column, result in zip(numeric, kruskal_wallis(covered[numeric].to_numpy(float), clusters), strict=True):
            rows.append((algorithm, column, variable_group(column), "kruskal_wallis", *result))
        for column in CATEGORICAL_DEMOGRAPHICS:
            rows.append((algorithm, column, "categorical", "chi_squared", *chi_squared(covered[column], clusters)))
    columns = ["algorithm", "variable", "variable_group", "test", "statistic", "p_value", "effect_size"]
    return pd.DataFrame(rows, columns=columns)


def _verdict(covered: Array, row: Mapping[str, Any]) -> str:
    """Any cloud can be cut into tidy clusters. Real ones beat K-means on a normal cloud of the same shape."""
    from sklearn.cluster import KMeans

    if np.isnan(row["silhouette"]) or row["largest_share"] > NEARLY_ALL:
        return "one_group"
    if row["stability"] < MIN_STABILITY:
        return "unstable"
    spread = np.atleast_2d(np.cov(covered.T))
    cloud = np.random.default_rng(0).multivariate_normal(covered.mean(axis=0), spread, min(len(covered), 1_000))
    by_chance = tuning.silhouette(cloud, KMeans(row["clusters"], n_init=1, random_state=0).fit_predict(cloud))
    return "distinct" if row["silhouette"] > by_chance + MIN_LEAD else "arbitrary"


def compare_algorithms(
    values: Array,
    labels: Mapping[str, Array],
    tests: pd.DataFrame | None = None,
    stability: Mapping[str, float] | None = None,
    excess_found: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """One row for each algorithm.

    Dropping hard points as noise flatters the scores, so those ending in `_common` are on the customers that all
    algorithms cover. An algorithm that covers nobody is left out of that set's definition.
    """
    covering = [found >= 0 for found in labels.values() if (found >= 0).any()]
    common = np.logical_and.reduce([np.ones(len(values), dtype=bool), *covering])

    def score(algorithm: str) -> dict[str, object]:
        found = labels[algorithm]
        shares = np.unique(found[found >= 0], return_counts=True)[1] / max(int((found >= 0).sum()), 1)
        on_common = tuning.quality(values[common], found[common])
        row: dict[str, Any] = {
            "algorithm": algorithm,
            "clusters": len(shares),
            "coverage": (found >= 0).sum() / max(len(found), 1),
            "largest_share": shares.max(initial=0),
            "balance": -(shares * np.log(shares)).sum() / np.log(len(shares)) if len(shares) > 1 else 0.0,
            "stability": (stability or {}).get(algorithm, np.nan),
            "excess_found": (excess_found or {}).get(algorithm, np.nan),
            **tuning.quality(values, found),
            "common_customers": int(common.sum()),
            **{f"{score}_common": value for score, value in on_common.items()},
        }
        row["verdict"] = _verdict(values[found >= 0], row)
        if tests is not None:
            effects = tests[tests.algorithm == algorithm].groupby("variable_group").effect_size.mean()
            row |= {f"epsilon_squared_{group}": effects[group] for group in GROUPS}
            row["cramers_v"] = effects["categorical"]
        return row

    with one_thread():
        return pd.DataFrame(map(score, labels)).round(6)


def choose_algorithm(comparison: pd.DataFrame) -> str:
    """K-means or the first, unless one that meets `AUTO_NEEDS` finds clearly more lasting excesses."""
    rows = comparison.set_index("algorithm")
    usual, found = "kmeans" if "kmeans" in rows.index else rows.index[0], rows.query(AUTO_NEEDS).excess_found.dropna()
    return str(usual if found.empty or found.max() < found.get(usual, -1) + MIN_FOUND_LEAD else found.idxmax())
