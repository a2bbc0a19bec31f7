"""`[delivery]`."""

from typing import Literal

from pydantic import Field

from nudge_core.settings import Settings


class DeliverySettings(Settings):
    format: Literal["jsonl", "csv"] = "jsonl"
    webhook: str | None = Field(None, pattern="^https?://")
    token_variable: str | None = None
    timeout_seconds: float = Field(10, gt=0, le=300)
    retries: int = Field(3, ge=0, le=10)
