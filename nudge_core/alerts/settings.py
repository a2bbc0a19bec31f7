"""The `[alerts]` section."""

from typing import Any

from pydantic import Field

from nudge_core.anomalies.detectors import RuleSet
from nudge_core.settings import Settings


class AlertSettings(Settings):
    rule_set: RuleSet = "default"
    rules: dict[str, dict[str, Any]] = Field(default_factory=dict)
    messages: dict[str, dict[str, dict[str, str]]] = Field(default_factory=dict)
    wordings: dict[str, dict[str, dict[str, dict[str, str]]]] = Field(default_factory=dict)
    locale: str = "en"
    currency: str | None = Field(None, pattern="^[A-Z]{3}$")
    max_per_month: int = Field(2, ge=1)
    cooldown_months: int = Field(3, ge=0, le=36)
    holdout_share: float = Field(0.1, ge=0, le=1)
    holdout_salt: str = "holdout"
    launch_share: float = Field(1, ge=0, le=1)
    opt_outs: str | None = None
    feedback: str | None = None
