"""Every detector. To add one, define a `Detector` in a module of its own and list it here."""

from nudge_core.anomalies.change import CHANGE
from nudge_core.anomalies.interface import AnomalySettings, Detector, RuleSet
from nudge_core.anomalies.level import LEVEL
from nudge_core.anomalies.mahalanobis import MAHALANOBIS
from nudge_core.anomalies.shape import SHAPE
from nudge_core.anomalies.trends import TRENDS

__all__ = ["DETECTORS", "AnomalySettings", "RuleSet"]

DETECTORS: dict[str, Detector] = {
    "change": CHANGE,
    "level": LEVEL,
    "mahalanobis": MAHALANOBIS,
    "trends": TRENDS,
    "shape": SHAPE,
}
