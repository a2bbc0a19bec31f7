"""What is normal in each peer group: the detectors, fitted once on the sample and then shown every customer."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from nudge_core.anomalies.detectors import DETECTORS
from nudge_core.anomalies.interface import Judge, Study
from nudge_core.anomalies.peers import EVERYONE, Budgets, pool_segments
from nudge_core.anomalies.routine import budgets
from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

# Nobody's scale counts as less than this share of the median, or pennies would be material to a dormant account.
MIN_SCALE_SHARE = 0.1


@dataclass(frozen=True)
class Grouped:
    """Customers with their peer segment, their time-series cluster, and their place in the common space."""

    panel: Panel
    segments: Array
    shapes: Array
    coordinates: Array

    def labels(self, among: str) -> Array:
        return self.segments if among == "segments" else self.shapes


@dataclass(frozen=True)
class Norms:
    """A judge for each segment and time-series cluster. It holds nothing of any one customer."""

    study: Study
    first_month: date
    min_scale: float
    judges: dict[str, dict[int, Judge]]
    learned: Model
    bank_charges: float


def budgets_under(panel: Panel, study: Study, first_month: date) -> Budgets:
    joined_later = (panel.customers.first_month > pd.Timestamp(first_month)).to_numpy()
    return budgets(panel, study.taxonomy, None if study.is_paper else joined_later)


def _together(judges: list[Judge]) -> Judge:
    return lambda group: {key: values for judge in judges for key, values in judge(group).items()}


def fit_norms(sample: Grouped, study: Study, first_month: date, learned: Model | None = None) -> Norms:
    """By default, peers are customers who are still active, and small groups are pooled.

    `learned` is that of last month's norms, while the peer groups haven't been refitted.
    """
    everyone = budgets_under(sample.panel, study, first_month)
    rows, min_peers = np.arange(len(everyone)), 1
    if not study.is_paper:
        is_active = sample.panel.months_since("last_month")[:, -1] == 0
        rows, min_peers = np.flatnonzero(is_active & (everyone.months > 0)), study.settings.min_peers
    min_scale = MIN_SCALE_SHARE * float(np.nan_to_num(arrays.median(everyone.scale[rows])))
    peers = everyone.with_min_scale(min_scale).take(rows)
    groups = {
        among: {
            label: peers if label == EVERYONE else peers.take(pool)
            for label, pool in pool_segments(sample.coordinates[rows], sample.labels(among)[rows], min_peers).items()
        }
        for among in dict.fromkeys(detector.among for detector in DETECTORS.values())
    }
    judges: dict[str, dict[int, list[Judge]]] = {among: {label: [] for label in own} for among, own in groups.items()}
    learned = dict(learned or {})
    for name, detector in DETECTORS.items():
        own = groups[detector.among]
        if detector.learn and name not in learned:
            learned[name] = {str(label): detector.learn(own[label], study) for label in own if label != EVERYONE}
        fit_group, models = detector.fit(peers, study), learned.get(name, {})
        for label, theirs in own.items():
            # A group that had nobody at the last fit borrows another's model.
            model: Model = models.get(str(label)) or next(iter(models.values()), {})
            judges[detector.among][label].append(fit_group(theirs, model))
    joined = {among: {label: _together(each) for label, each in own.items()} for among, own in judges.items()}
    charges = float(np.nan_to_num(arrays.median(sample.panel["bank_charges"][rows, -1])))
    return Norms(study, first_month, min_scale, joined, learned, charges)
