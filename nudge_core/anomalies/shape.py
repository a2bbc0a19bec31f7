"""DTW distance from a customer's series to their cluster's barycenter, as a modified z-score."""

from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.numeric.arrays import Array


@dataclass(frozen=True)
class Shape:
    centre: Array
    band: int
    power: float
    spread: Spread | None = None

    def distances(self, series: Array) -> Array:
        from nudge_core.numeric import dtw

        return dtw.distances(np.nan_to_num(series)[..., None], self.centre[None], self.band)[:, 0] ** self.power

    def score(self, series: Array) -> Array:
        return self.spread.score(self.distances(series)) if self.spread else np.zeros(len(series))


def fit_shape(series: Array, band: int, power: float = 1.0, floor: float = 0.0) -> Shape:
    """`series` is (customers, months). Distances are raised to `power` first, to take out their skew."""
    from nudge_core.numeric import dtw

    if not len(series):
        return Shape(np.zeros((series.shape[1], 1)), band, power)
    centre = dtw.barycenter(np.nan_to_num(series)[..., None], band)
    return Shape(centre, band, power, fit_spread(Shape(centre, band, power).distances(series), floor))
