"""The modified z-score (Iglewicz and Hoaglin): distance from the median, in robust standard deviations."""

from dataclasses import dataclass

import numpy as np

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

MAD_OF_NORMAL = 0.6745
NINTH_DECILE_OF_NORMAL = 1.2816
MAX_SCORE = 999.0


@dataclass(frozen=True)
class Spread:
    """A centre and a scale for each column. They are NaN where there were no values."""

    centre: Array
    scale: Array

    def score(self, values: Array) -> Array:
        """Always finite: 0 where nothing is known, and `MAX_SCORE` beyond peers who are all alike."""
        scores = (values - self.centre) / np.maximum(self.scale, 1e-12)
        return np.clip(np.nan_to_num(scores), -MAX_SCORE, MAX_SCORE)


def fit_spread(values: Array, floor: float = 0.0) -> Spread:
    centre = arrays.median(values, axis=0)
    return Spread(centre, np.maximum(arrays.median(np.abs(values - centre), axis=0) / MAD_OF_NORMAL, floor))


def fit_upper_spread(values: Array, floor: float) -> Spread:
    """Scaled by the upper tail, so that a skew, or a sizeable minority such as tenants, isn't anomalous."""
    centre = arrays.median(values, axis=0)
    return Spread(centre, np.maximum((arrays.quantile(values, 0.9, axis=0) - centre) / NINTH_DECILE_OF_NORMAL, floor))
