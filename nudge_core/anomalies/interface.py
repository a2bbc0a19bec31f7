"""What a detector is. Fitting it to each peer group, its columns of `evidence` and its `anomaly_scores` all follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from nudge_core.anomalies.peers import EVERYONE, Budgets
from nudge_core.numeric.arrays import Array, Model
from nudge_core.numeric.threads import blocks, in_threads
from nudge_core.settings import Settings
from nudge_core.taxonomy import Taxonomy

type RuleSet = Literal["default", "paper"]
# Named arrays with a row for each customer shown. Those with a column for each variable go to `evidence`, and the
# others to `situation`. A judge may be sent to a cluster, so it holds fitted figures and no customer's own.
type Judge = Callable[[Budgets], dict[str, Array]]
# From one group's peers, and what the detector last learned from that group.
type FitGroup = Callable[[Budgets, Model], Judge]

BLOCK = 1_024


class AnomalySettings(Settings):
    min_peers: int = Field(50, ge=1)
    false_warning_budget: float = Field(0.04, gt=0, le=0.5)
    negligible_change: float = Field(0.04, ge=0, le=1)


@dataclass(frozen=True)
class Study:
    """What detectors are fitted under."""

    rule_set: RuleSet
    taxonomy: Taxonomy
    settings: AnomalySettings
    seed: int = 0

    @property
    def is_paper(self) -> bool:
        return self.rule_set == "paper"


@dataclass(frozen=True)
class Score:
    """Rows of `anomaly_scores`, as SQL over `table`."""

    detector: str
    score: str
    threshold: str
    variable: str = "variable"
    table: Literal["evidence", "situation"] = "evidence"
    where: str = "average <> 0"


@dataclass(frozen=True)
class Detector:
    """`fit` is shown the whole sample each month, and gives the function that fits one group of it.

    `learn` is for what is too slow to fit monthly: it runs when the peer groups are refitted, and its model is stored.
    `columns` describes what the judge gives.
    """

    fit: Callable[[Budgets, Study], FitGroup]
    columns: Mapping[str, str]
    scores: Mapping[RuleSet, Sequence[Score]]
    among: Literal["segments", "shapes"] = "segments"
    learn: Callable[[Budgets, Study], Model] | None = None


def under_both(*scores: Score) -> dict[RuleSet, Sequence[Score]]:
    return {"default": scores, "paper": scores}


def judge_by_group(customers: Budgets, labels: Array, judges: dict[int, Judge]) -> dict[str, Array]:
    """A label that the sample lacks is judged by everyone."""
    members = {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist() or [min(judges)]}
    parts = [(label, rows[block]) for label, rows in members.items() for block in blocks(len(rows), BLOCK)]

    def judged(label: int, rows: Array) -> dict[str, Array]:
        return judges[label if label in judges else EVERYONE](customers.take(rows))

    def keep(rows: Array, measures: dict[str, Array]) -> None:
        for key, values in measures.items():
            found[key][rows] = values

    first = judged(*parts[0])
    found = {key: np.empty((len(customers), *values.shape[1:]), values.dtype) for key, values in first.items()}
    keep(parts[0][1], first)
    in_threads(lambda part: keep(part[1], judged(*part)), parts[1:])
    return found
