"""Scaling and PCA: the common space in which customers are grouped and algorithms compared.

scikit-learn fits it. Applying it takes NumPy alone, so a routine month doesn't import scikit-learn.
"""

import warnings
from typing import Literal

import numpy as np
import pandas as pd

from nudge_core.features.series import Panel
from nudge_core.features.summary import CATEGORICAL_DEMOGRAPHICS, NUMERIC_DEMOGRAPHICS, STATISTICS
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.taxonomy import AMOUNTS

Scaling = Literal["default", "paper"]

MONEY = (*(f"{amount}_{statistic}" for amount in AMOUNTS for statistic in STATISTICS), "income")
SIZES = ("revenue_mean", "expenses_mean", "income")
MAX_LEVELS = 12
# A mean says what kind of customer someone is. A spread, peak or trend mostly says what happened to them lately,
# and peers chosen by that would make each trouble look normal.
WEIGHTS = {"mean": 1.0, "std": 0.2, "max": 0.2, "trend": 0.1}
# Debt marks a kind of customer. With as much weight on the other shares, those who overspend on one form a group.
SHARE_WEIGHT, DEBT_SHARE_WEIGHT = 2.0, 4.0
CARD_WEIGHT = 0.5  # how people pay says less of them than what they earn and spend
DEMOGRAPHIC_WEIGHTS = {"age": 1.0, "income": 0.7, "other": 0.3}
MAX_DEVIATIONS = 6
ROUGH_GROUPS = 5
MIN_FOR_CONTRAST = 100
# Added to every direction's spread, as a share of the typical one, so that one with hardly any isn't blown up.
RIDGE = 0.04


def variable_group(column: str) -> str:
    if column in NUMERIC_DEMOGRAPHICS + CATEGORICAL_DEMOGRAPHICS:
        return "demographics"
    return "money" if column in MONEY else "shares"


def numeric_columns(features: pd.DataFrame) -> list[str]:
    return [c for c in features if c in NUMERIC_DEMOGRAPHICS or c.rsplit("_", 1)[-1] in STATISTICS]


def categorical_columns(scaling: Scaling) -> list[str]:
    """Gender serves only the audit of alert rates, unless the paper's settings are asked for."""
    return [column for column in CATEGORICAL_DEMOGRAPHICS if scaling == "paper" or column != "gender"]


def _measured(features: pd.DataFrame, columns: list[str], scaling: Scaling) -> Array:
    """By default, money other than someone's overall size is taken as a fraction of that size."""
    values = features[columns].to_numpy(dtype=float, copy=True)
    if scaling == "default":
        relative = [column in MONEY and column not in SIZES for column in columns]
        size = np.maximum(features.revenue_mean, features.expenses_mean).to_numpy()
        values[:, relative] = arrays.ratio(values[:, relative], size[:, None])
    return values


def yeo_johnson(values: Array, powers: Array) -> Array:
    """PowerTransformer's transform. A power of 1 changes nothing."""
    logs = np.log1p(np.abs(values))
    power = np.where(values >= 0, powers, 2 - powers)
    flat = np.abs(power) < 1e-12
    return np.sign(values) * np.where(flat, logs, np.expm1(np.minimum(power * logs, 300)) / np.where(flat, 1, power))


def fit_space(features: pd.DataFrame, scaling: Scaling = "default", variance: float = 0.8) -> Model:
    """Standard scores for demographics, a power transform for money and a 0-1 range for shares; then PCA.

    Columns that are constant or absent are left out. A missing value takes the column's median.
    """
    from sklearn.preprocessing import PowerTransformer

    candidates = numeric_columns(features)
    values = _measured(features, candidates, scaling)
    fill = arrays.median(values, axis=0)
    values = np.where(np.isnan(values), fill, values)
    varies = np.ptp(values, axis=0) > 1e-9 if len(values) else np.zeros(len(candidates), dtype=bool)
    columns, values = [c for c, keep in zip(candidates, varies, strict=True) if keep], values[:, varies]

    # A power transform would fold the few savers or big borrowers back into the crowd, so fractions skip it.
    powered = np.array([column in (MONEY if scaling == "paper" else SIZES) for column in columns], dtype=bool)
    powers = np.ones(len(columns))
    if powered.any():
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # overflows while it searches
            powers[powered] = PowerTransformer(standardize=False).fit(values[:, powered]).lambdas_
        if scaling == "default":
            powers[powered] = np.clip(powers[powered], 0, 1)  # a negative power would do the same to the richest
    values = yeo_johnson(values, powers)
    centre, spread = np.zeros(len(columns)), np.ones(len(columns))
    if columns:
        is_share = np.array([variable_group(column) == "shares" for column in columns])
        centre = np.where(is_share, values.min(axis=0), values.mean(axis=0))
        spread = np.maximum(np.where(is_share, np.ptp(values, axis=0), values.std(axis=0)), 1e-12)

    levels = [
        (column, level)
        for column in categorical_columns(scaling)
        for level in features[column].value_counts().sort_index().nlargest(MAX_LEVELS).index
    ]
    model: Model = {
        "scaling": scaling,
        "columns": np.array(columns, dtype=str),
        "levels": np.array(levels, dtype=str).reshape(-1, 2),
        "fill": fill[varies],
        "powers": powers,
        "centre": centre,
        "spread": spread,
    }
    return {**model, **(fit_pca if scaling == "paper" else fit_contrast)(scale(model, features), variance)}


def _weight(column: str) -> float:
    group = variable_group(column)
    if group == "demographics":
        return DEMOGRAPHIC_WEIGHTS.get(column, DEMOGRAPHIC_WEIGHTS["other"])
    share_weight = DEBT_SHARE_WEIGHT if column.startswith("debt_") else SHARE_WEIGHT
    money_weight = CARD_WEIGHT if column.startswith("card_") else 1
    return WEIGHTS[column.rsplit("_", 1)[-1]] * (share_weight if group == "shares" else money_weight)


def scale(model: Model, features: pd.DataFrame) -> Array:
    columns = model["columns"].tolist()
    values = _measured(features, columns, model["scaling"])
    values = yeo_johnson(np.where(np.isnan(values), model["fill"], values), model["powers"])
    values = (values - model["centre"]) / model["spread"]
    flags = np.array([features[column] == level for column, level in model["levels"]], dtype=float)
    flags = flags.reshape(len(model["levels"]), len(features)).T
    if model["scaling"] == "default":
        values = np.clip(values, -MAX_DEVIATIONS, MAX_DEVIATIONS) * [_weight(column) for column in columns]
        flags *= DEMOGRAPHIC_WEIGHTS["other"]
    return np.hstack([values, flags])


def scaled_names(model: Model) -> list[str]:
    return [*model["columns"].tolist(), *(f"{column}={level}" for column, level in model["levels"])]


def fit_pca(scaled: Array, variance: float) -> Model:
    """The components that hold `variance` of the total. There are at least two, so that there is a map."""
    from sklearn.decomposition import PCA

    axes, explained, mean = np.zeros((2, scaled.shape[1])), np.zeros(2), np.zeros(scaled.shape[1])
    if len(scaled) > 1 and np.ptp(scaled, axis=0).any():
        pca = PCA(svd_solver="full").fit(scaled)
        count = max(2, int(np.searchsorted(pca.explained_variance_ratio_.cumsum(), variance, "right")) + 1)
        kept, mean = min(count, pca.n_components_), pca.mean_
        axes = np.vstack([pca.components_[:kept], axes[kept:]])
        explained = np.concatenate([pca.explained_variance_ratio_[:kept], explained[kept:]])
    return {"mean": mean, "axes": axes, "explained": explained}


def fit_contrast(scaled: Array, variance: float) -> Model:
    """Principal components, after shrinking the directions in which similar customers differ among themselves.

    Size is in several features at once and varies widely within any kind of customer, as does use of the card. Left as
    they are, such directions get cut at an arbitrary place, which moves at every refit. And a narrow direction, such
    as the share of income that is left over, can tell kinds apart, so none is dropped beforehand for being narrow.
    There are as many components as hold `variance` without the shrinking, which spreads noise over many more.
    """
    from sklearn.cluster import KMeans

    first = fit_pca(scaled, max(variance, 0.99))
    values, axes = project(first, scaled), first["axes"]
    if len(np.unique(values, axis=0)) < MIN_FOR_CONTRAST:
        return fit_pca(scaled, variance)
    shrinking = np.eye(len(axes))
    for _ in range(2):  # the second round's groups are no longer cut by those directions
        groups = KMeans(ROUGH_GROUPS, n_init=5, random_state=0).fit_predict((values @ shrinking).round(8))
        within = values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()
        spreads, directions = np.linalg.eigh(within.T @ within / len(within))
        shrinking = directions / np.sqrt(spreads + RIDGE * (spreads**2).sum() / max(spreads.sum(), 1e-12) + 1e-12)
    second, count = fit_pca(values @ shrinking, 1), len(fit_pca(scaled, variance)["axes"])
    axes = second["axes"][:count] @ shrinking.T @ axes
    # A component points where its largest loading does, as in PCA, and not as the eigenvectors happened to.
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    return {"mean": first["mean"], "axes": signs * axes, "explained": second["explained"][:count]}


def project(model: Model, scaled: Array) -> Array:
    # Rounded, because the last bits of a matrix product depend on which rows come together.
    return ((scaled - model["mean"]) @ model["axes"].T).round(8)


def fit_standard(values: Array) -> Model:
    """Standard scores, as StandardScaler makes them. A constant column becomes zero."""
    spread = np.sqrt(arrays.mean((values - arrays.mean(values, 0)) ** 2, 0))
    return {"centre": np.nan_to_num(arrays.mean(values, 0)), "spread": np.where(spread > 1e-12, spread, 1.0)}


def standardize(values: Array, model: Model | None = None) -> Array:
    model = fit_standard(values) if model is None else model
    return (values - model["centre"]) / model["spread"]


def shapes(panel: Panel) -> Array:
    """Each series in its own standard deviations, as (customers, months, variables). Missing months sit at zero."""
    centred = panel.values - arrays.mean(panel.values)[..., None]
    centred /= np.sqrt(arrays.mean(centred**2))[..., None] + 1e-9
    np.copyto(centred, 0, where=np.isnan(centred))
    return centred.transpose(0, 2, 1)


def _paths(panel: Panel) -> Array:
    """Revenue and expenses as logarithms, and the other amounts over the customer's size. Missing months are NaN."""
    values, amounts = panel.values.copy(), len(AMOUNTS)
    size = np.fmax(arrays.mean(panel["revenue"]), arrays.mean(panel["expenses"])).clip(0.01)[:, None, None]
    values[:, :2] = np.log(np.maximum(values[:, :2], 0) + size / 2)
    values[:, 2:amounts] = np.clip(values[:, 2:amounts] / size, -1, 1)
    return values


def fit_series(sample: Panel, scaling: Scaling) -> Model:
    """What everyone does in a month is taken out, so that stored barycenters still fit when the window has moved on."""
    if scaling == "paper":
        return {"season": arrays.mean(shapes(sample), 0)}
    paths = _paths(sample)
    season = np.nan_to_num(arrays.mean(paths, 0))
    spread = np.sqrt(np.nan_to_num(arrays.mean(arrays.mean((paths - season) ** 2), 0))) + 1e-9
    is_minor = np.array(
        [(v.endswith("_share") and v != "debt_share") or v == "card_expenses" for v in sample.variables]
    )
    return {"season": season, "weights": np.where(is_minor, 0.3, 1) / spread}


def scale_series(model: Model, panel: Panel) -> Array:
    """As (customers, months, variables).

    By default a series keeps its level. In its own standard deviations, as the paper has it, a steady customer's series
    is nothing but noise, and most customers are steady. A missing month sits at the customer's mean.
    """
    if "weights" not in model:
        return shapes(panel) - model["season"]
    paths = (_paths(panel) - model["season"]) * model["weights"][:, None]
    return np.where(np.isnan(paths), np.nan_to_num(arrays.mean(paths))[..., None], paths).transpose(0, 2, 1)
