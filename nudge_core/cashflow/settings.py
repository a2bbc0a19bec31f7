"""The `[cashflow]` section."""

from pydantic import Field

from nudge_core.settings import Settings


class CashflowSettings(Settings):
    coverage: float = Field(0.8, ge=0.5, le=0.95)
    max_risk: float = Field(0.012, gt=0, le=0.05)
    refit_months: int = Field(12, ge=1, le=60)
