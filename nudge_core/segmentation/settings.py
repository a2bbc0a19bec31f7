"""The `[segmentation]`, `[rfm]` and `[lifestyle]` sections."""

from typing import Self

from pydantic import Field, model_validator

from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.space import Scaling
from nudge_core.settings import Month, Settings, require_known

Fixed = dict[str, int | float]
FRACTIONAL = ("eps", "gamma", "min_dist", "min_trustworthiness", "max_noise_share")
LEAST = {"n_neighbors": 2, "n_components": 2, "min_cluster_size": 2, "band_months": 0, "eps": 1e-9}


def _check_parameters(algorithm: str, fixed: Fixed) -> None:
    require_known("algorithm", [algorithm], ALGORITHMS)
    require_known(f"{algorithm} parameter", fixed, ALGORITHMS[algorithm].defaults)
    for key, value in fixed.items():
        least = LEAST.get(key, 0 if key in FRACTIONAL else 1)
        if value < least or (key not in FRACTIONAL and not isinstance(value, int)):
            raise ValueError(f"{key} must be a {'' if key in FRACTIONAL else 'whole '}number of at least {least}")


class SegmentationSettings(Settings):
    algorithms: tuple[str, ...] = Field(tuple(ALGORITHMS), min_length=1)
    peer_groups: str | None = None
    parameters: dict[str, Fixed] = Field(default_factory=dict)
    scaling: Scaling = "default"
    pca_variance: float = Field(0.8, gt=0, le=1)
    refit_months: int = Field(12, ge=1)
    max_drift: float = Field(0.25, gt=0)
    search_in: tuple[Month, ...] = ()
    min_margin: float = Field(0.15, ge=0, lt=1)
    inactive_months: int = Field(3, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_known("algorithm", self.algorithms, ALGORITHMS)
        if len(set(self.algorithms)) < len(self.algorithms):
            raise ValueError("an algorithm is listed twice")
        require_known("choice of peer_groups", [self.peer_algorithm], [*self.algorithms, "auto"])
        for algorithm, fixed in self.parameters.items():
            _check_parameters(algorithm, fixed)
        return self

    @property
    def peer_algorithm(self) -> str:
        return self.peer_groups or ("kmeans" if "kmeans" in self.algorithms else self.algorithms[0])


class SideSegmentation(Settings):
    """RFM and lifestyle segments. Without `window_months`, the project's window serves."""

    algorithm: str = "kmeans"
    parameters: Fixed = Field(default_factory=dict)
    window_months: int | None = Field(None, ge=1, le=60)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_parameters(self.algorithm, self.parameters)
        if self.algorithm == "timeseries_kmeans":
            raise ValueError("timeseries_kmeans needs monthly series, so it serves only the peer groups")
        return self
