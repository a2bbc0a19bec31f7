"""`[delivery]`."""

from contextlib import suppress
from enum import StrEnum, auto
from ipaddress import ip_address

from pydantic import Field, field_validator

from nudge_core.alerts.brake import BrakeSettings
from nudge_core.settings import Settings


class FileFormat(StrEnum):
    jsonl = auto()
    csv = auto()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


class DeliverySettings(Settings):
    format: FileFormat = FileFormat.jsonl
    webhook: str | None = Field(None, pattern="^https?://")
    token_variable: str | None = None
    timeout_seconds: float = Field(10, gt=0, le=300)
    retries: int = Field(4, ge=0, le=10)
    backoff_seconds: float = Field(2, ge=0, le=60)
    brake: BrakeSettings = Field(default_factory=BrakeSettings)

    @field_validator("webhook")
    @classmethod
    def _require_encryption(cls, url: str | None) -> str | None:
        """By the parser that requests uses, so that the host which is judged is the host which is called."""
        from urllib3.util import parse_url

        try:
            parts = parse_url(url or "")
        except ValueError:  # its text has the URL, which may hold a secret
            raise ValueError("it is not a URL") from None
        if url and not parts.host:
            raise ValueError("it names no host")
        if parts.scheme == "http" and not _is_loopback(parts.host or ""):
            raise ValueError("alerts and tokens go over plain http:// only to this machine; use https://")
        return url
