"""What the four detectors are fed: as the paper has it, or with the remedies that the default rules rely on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from nudge_core.anomalies import level
from nudge_core.anomalies.change import CUSHION
from nudge_core.anomalies.mahalanobis import Ellipse, fit_ellipse
from nudge_core.anomalies.modified_z import fit_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.anomalies.shape import Shape, fit_shape
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.settings import Settings
from nudge_core.taxonomy import AMOUNTS, Taxonomy

type RuleSet = Literal["default", "paper"]
# Fitted on some peers, it gives named arrays with a row for each customer that it is shown.
type Judge = Callable[[Budgets], dict[str, Array]]

TRENDS = ("result", "revenue", "expenses", "investments")
SHAPES = ("expenses", "card_expenses")


class AnomalySettings(Settings):
    min_peers: int = Field(50, ge=1)


class Detectors(ABC):
    z_threshold: float
    dtw_threshold = 3.5
    trees: int

    def means(self, customers: Budgets) -> Array:
        amounts = (arrays.mean(customers[variable]) for variable in ("revenue", "expenses", "investments"))
        return np.column_stack([customers.stated_income, *amounts])

    def trends(self, customers: Budgets) -> Array:
        return np.column_stack([arrays.slope(customers[variable]) for variable in TRENDS])

    @abstractmethod
    def ellipse(self, peers: Budgets) -> Ellipse: ...

    @abstractmethod
    def forest_threshold(self, peer_scores: Array) -> float: ...

    @abstractmethod
    def series(self, customers: Budgets, variable: str) -> Array: ...

    @abstractmethod
    def shape(self, peers: Budgets, variable: str) -> Shape: ...

    @abstractmethod
    def levels(self, peers: Budgets, taxonomy: Taxonomy) -> Judge: ...


class SoundDetectors(Detectors):
    """Amounts are logarithms or fractions of the customer's scale, scales have floors, and forests only rank."""

    z_threshold = 2.5
    trees = 40

    def means(self, customers: Budgets) -> Array:
        means, scale = super().means(customers), customers.scale[:, None]
        return np.hstack([np.log(np.maximum(means[:, :3], 0) + CUSHION * scale), np.arcsinh(means[:, 3:] / scale)])

    def trends(self, customers: Budgets) -> Array:
        return super().trends(customers) / customers.scale[:, None]

    def ellipse(self, peers: Budgets) -> Ellipse:
        return fit_ellipse(self.means(peers), floor=0.04, trim=0.02)

    def forest_threshold(self, peer_scores: Array) -> float:
        return float(np.quantile(peer_scores, 0.9)) if len(peer_scores) else 1.0

    def series(self, customers: Budgets, variable: str) -> Array:
        """Standardizing would make a calm year and a doubling look alike, so this keeps the size of a swing."""
        logs = np.log(np.maximum(customers[variable] / customers.scale[:, None], 0) + CUSHION)
        return logs - arrays.median(logs)[:, None]

    def shape(self, peers: Budgets, variable: str) -> Shape:
        has_it = np.nansum(peers[variable], axis=-1) > 0
        return fit_shape(self.series(peers, variable)[has_it], band=1, power=0.5, floor=0.05)

    def levels(self, peers: Budgets, taxonomy: Taxonomy) -> Judge:
        return partial(level.measure_level, reference=level.fit_level(peers, taxonomy.superfluous))


class PaperDetectors(Detectors):
    """Raw amounts, the paper's thresholds, and free warping."""

    z_threshold = 3.5
    trees = 100

    def ellipse(self, peers: Budgets) -> Ellipse:
        return fit_ellipse(self.means(peers))

    def forest_threshold(self, peer_scores: Array) -> float:
        return 0.5 if len(peer_scores) >= 5 else 1.0  # scikit-learn's `auto`

    def series(self, customers: Budgets, variable: str) -> Array:
        centred = customers[variable] - arrays.mean(customers[variable])[:, None]
        return centred / (np.sqrt(arrays.mean(centred**2))[:, None] + 1e-9)

    def shape(self, peers: Budgets, variable: str) -> Shape:
        return fit_shape(self.series(peers, variable), band=peers.amounts.shape[-1])

    def levels(self, peers: Budgets, taxonomy: Taxonomy) -> Judge:
        """The five amounts as they are, and each category as its monthly share of spending."""

        def variables(group: Budgets) -> Array:
            shares = arrays.ratio(group.spent, group.spent.sum(axis=1, keepdims=True)) + 0 * group.spent
            return np.hstack([group.amounts[:, : len(AMOUNTS)], shares])

        theirs = variables(peers)
        spread, trends = fit_spread(arrays.mean(theirs)), fit_spread(arrays.slope(theirs))
        count, amount = len(peers), arrays.mean(arrays.mean(peers.amounts), axis=0)

        def judge(customers: Budgets) -> dict[str, Array]:
            own, shape = variables(customers), customers.amounts.shape[:2]
            return {
                "share": arrays.mean(own),
                "level_z": spread.score(arrays.mean(own)),
                "trend_z": trends.score(arrays.slope(own)),
                "peers": np.full(shape, count),
                "peer_share": np.broadcast_to(spread.centre, shape),
                "peer_amount": np.broadcast_to(amount, shape),
            }

        return judge


DETECTORS: dict[str, Detectors] = {"default": SoundDetectors(), "paper": PaperDetectors()}
