"""An Isolation Forest over the trends of a budget."""

import numpy as np

from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study, under_both
from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

VARIABLES = ("result", "revenue", "expenses", "investments")


def _trends(customers: Budgets, study: Study) -> Array:
    slopes = np.column_stack([arrays.slope(customers[variable]) for variable in VARIABLES])
    return slopes if study.is_paper else slopes / customers.scale[:, None]


def _spread(peers: Budgets, study: Study) -> Spread:
    """Trends count relative to this month's peers, so that a forest grown in another season still fits."""
    return fit_spread(_trends(peers, study), floor=1e-3)


def _learn(peers: Budgets, study: Study) -> Model:
    from nudge_core.anomalies.forest import fit_forest

    return fit_forest(_spread(peers, study).score(_trends(peers, study)), study.seed, 100 if study.is_paper else 40)


def _fit(_: Budgets, study: Study) -> FitGroup:
    from nudge_core.anomalies.forest import score_forest

    def fit_group(peers: Budgets, forest: Model) -> Judge:
        spread = _spread(peers, study)

        def isolation(group: Budgets) -> Array:
            return score_forest(forest, spread.score(_trends(group, study)))

        if study.is_paper:
            threshold = 0.5 if len(peers) >= 5 else 1.0  # scikit-learn's `auto`
        else:
            threshold = float(np.quantile(isolation(peers), 0.9)) if len(peers) else 1.0
        return lambda group: {"forest": isolation(group), "forest_threshold": np.full(len(group), threshold)}

    return fit_group


TRENDS = Detector(
    _fit,
    {"forest": "Isolation Forest score of the trends.", "forest_threshold": "The forest score above which it counts."},
    under_both(Score("isolation_forest", "forest", "forest_threshold", "'trends'", "situation", "true")),
    learn=_learn,
)
