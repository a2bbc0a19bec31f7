"""Mahalanobis distance: an unusual combination of income, revenue, expenses and investments."""

from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study, under_both
from nudge_core.anomalies.peers import CUSHION, Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

# The 99th percentile of chi-squared, by degrees of freedom. Importing SciPy for it would cost a routine month 0.4 s.
CHI_SQUARED_99 = (np.inf, 6.634897, 9.210340, 11.344867, 13.276704)
MIN_PEERS = 5


@dataclass(frozen=True)
class Ellipse:
    centre: Array
    precision: Array
    threshold: float

    def score(self, values: Array) -> Array:
        """The squared distance. A missing value counts as typical."""
        offsets = np.nan_to_num(values - self.centre)
        return np.einsum("ni,ij,nj->n", offsets, self.precision, offsets)


def fit_ellipse(values: Array, floor: float = 0.0, trim: float = 0.0) -> Ellipse:
    """Mean and covariance, without the farthest `trim` of the peers, and with `floor` added to each deviation.

    The floor keeps tied or collinear columns from making tiny differences look huge. Too few peers score zero.
    """
    width = values.shape[1]
    if len(values) < MIN_PEERS:
        return Ellipse(np.zeros(width), np.zeros((width, width)), CHI_SQUARED_99[width])
    centre = arrays.mean(values, axis=0)
    offsets = np.nan_to_num(values - centre)
    covariance = np.cov(offsets.T) + floor**2 * np.eye(width)
    dimensions = max(int(offsets.any(axis=0).sum()), 1)
    ellipse = Ellipse(centre, np.linalg.pinv(covariance, hermitian=True), CHI_SQUARED_99[dimensions])
    if not trim:
        return ellipse
    scores = ellipse.score(values)
    return fit_ellipse(values[scores <= np.quantile(scores, 1 - trim)], floor)


def _means(customers: Budgets, study: Study) -> Array:
    """As they are for the paper; by default logarithms, or fractions of the customer's scale."""
    amounts = (arrays.mean(customers[variable]) for variable in ("revenue", "expenses", "investments"))
    means, scale = np.column_stack([customers.stated_income, *amounts]), customers.scale[:, None]
    if study.is_paper:
        return means
    return np.hstack([np.log(np.maximum(means[:, :3], 0) + CUSHION * scale), np.arcsinh(means[:, 3:] / scale)])


def _fit(_: Budgets, study: Study) -> FitGroup:
    def fit_group(peers: Budgets, _: Model) -> Judge:
        means = _means(peers, study)
        ellipse = fit_ellipse(means) if study.is_paper else fit_ellipse(means, floor=0.04, trim=0.02)
        return lambda group: {
            "mahalanobis": ellipse.score(_means(group, study)),
            "mahalanobis_threshold": np.full(len(group), ellipse.threshold),
        }

    return fit_group


MAHALANOBIS = Detector(
    _fit,
    {
        "mahalanobis": "Squared Mahalanobis distance among peers.",
        "mahalanobis_threshold": "The 99th percentile of chi-squared.",
    },
    under_both(Score("mahalanobis", "mahalanobis", "mahalanobis_threshold", "'budget'", "situation", "true")),
)
