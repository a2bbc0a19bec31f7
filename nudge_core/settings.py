"""The base of every typed section of `nudge.toml`. Each section is defined beside the step that it configures."""

import re
from collections.abc import Iterable
from datetime import date
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from nudge_core.months import parse_month

Month = Annotated[date, BeforeValidator(lambda value: parse_month(str(value)))]


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name isn't known, and suggest the nearest one that is."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"the choices are {', '.join(choices)}"
    return f"unknown {kind} {name!r}; {hint}"


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = list(known)
    for name in names:
        if name not in choices:
            raise ValueError(unknown(kind, name, choices))


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            require_known("key", data, cls.model_fields)
        return data


def explain_invalid(error: ValidationError) -> str:
    """Pydantic's findings as one line: `section.key: what is wrong`."""
    findings = []
    for finding in [each for each in error.errors() if each["type"] != "too_short"] or error.errors():
        # A value that fits no member of a union is reported once for each, under that member's type.
        parts = [part for part in finding["loc"] if part != 0 and not re.search(r"\[|^(str|int|float)$", str(part))]
        where = ".".join(str(part + 1) if isinstance(part, int) else part for part in parts)
        what = "is required" if finding["type"] == "missing" else finding["msg"].removeprefix("Value error, ")
        findings.append(f"{where}: {what}" if where else what)
    return "; ".join(dict.fromkeys(findings))
