"""DTW distance from a customer's series to their cluster's barycenter, as a modified z-score."""

from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study, under_both
from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.anomalies.peers import CUSHION, Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

VARIABLES = ("expenses", "card_expenses")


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


def _series(customers: Budgets, variable: str, study: Study) -> Array:
    """The paper standardizes, which makes a calm year and a doubling look alike. The default keeps a swing's size."""
    if study.is_paper:
        centred = customers[variable] - arrays.mean(customers[variable])[:, None]
        return centred / (np.sqrt(arrays.mean(centred**2))[:, None] + 1e-9)
    logs = np.log(np.maximum(customers[variable] / customers.scale[:, None], 0) + CUSHION)
    return logs - arrays.median(logs)[:, None]


def _fit(_: Budgets, study: Study) -> FitGroup:
    def shape_of(peers: Budgets, variable: str) -> Shape:
        series = _series(peers, variable, study)
        if study.is_paper:
            return fit_shape(series, band=series.shape[-1])
        return fit_shape(series[np.nansum(peers[variable], axis=-1) > 0], band=1, power=0.5, floor=0.05)

    def fit_group(peers: Budgets, _: Model) -> Judge:
        shapes = {variable: shape_of(peers, variable) for variable in VARIABLES}

        def judge(group: Budgets) -> dict[str, Array]:
            scores = np.full(group.amounts.shape[:2], np.nan)
            for variable, shape in shapes.items():
                scores[:, group.variables.index(variable)] = shape.score(_series(group, variable, study))
            return {"dtw_z": scores}

        return judge

    return fit_group


SHAPE = Detector(
    _fit,
    {
        "dtw_z": "Modified z of the DTW distance to the cluster's barycenter.",
    },
    under_both(Score("dtw", "dtw_z", "3.5", where="dtw_z NOTNULL")),
    among="shapes",
)
