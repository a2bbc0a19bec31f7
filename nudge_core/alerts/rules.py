"""Rules as data: a shipped set, and the user's changes to it."""

import re
import tomllib
from importlib.resources import files
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from nudge_core.alerts.settings import AlertSettings
from nudge_core.features.budget_parts import GAMBLING
from nudge_core.settings import Settings, explain_invalid, require_known, unknown
from nudge_core.taxonomy import AMOUNTS, Taxonomy


class Condition(Settings):
    """SQL, and what to tell a support agent when it doesn't hold. Plain SQL may stand for it."""

    sql: str
    reason: str | None = None


IS_ACTIVE = Condition(sql="is_active", reason="They had no transaction this month.")
IS_COMPLETE = Condition(sql="is_complete", reason="We have only part of their transactions for this month.")
CAN_SAVE = Condition(
    sql="NOT is_stretched AND NOT is_revolving",
    reason="They are overdrawn, may well be next month, or carry a balance on their card.",
)


def _as_condition(given: Any) -> Any:
    return {"sql": given} if isinstance(given, str) else given


class Case(Settings):
    """One way for a rule to fire. Conditions and figures are SQL over the rule's source and the `situation`."""

    when: tuple[Annotated[Condition, BeforeValidator(_as_condition)], ...] = Field(min_length=1)
    message: str | None = None
    story: str | None = None
    own: str = "recent"
    reference: str = "usual"
    months: str = "period_months"
    stake: str = "recent - usual"
    send_on: str = "NULL"
    expires_on: str = "NULL"
    details: dict[Literal["merchant", "merchants", "subcategory", "charge_date"], str] = Field(default_factory=dict)
    causes: Literal["grew_most", "largest"] | None = None
    otherwise: Case | None = None

    @property
    def cases(self) -> tuple[Case, ...]:
        return (self, *(self.otherwise.cases if self.otherwise else ()))


class Rule(Case):
    id: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    topic: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    title: str | None = None
    kind: Literal["warning", "fact", "tip", "praise"] = "warning"
    severity: int = Field(3, ge=1, le=5)
    cooldown_months: int = Field(ge=0, le=36)
    source: Literal["evidence", "recurring_payments", "repeated_charges", "cash_forecast"] = "evidence"
    variable: str | None = None
    limits: dict[str, float] = Field(default_factory=dict)
    enabled: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.source == "evidence" and self.variable is None:
            raise ValueError("it needs a `variable`")
        used = {name for case in self.cases for each in case.when for name in Template(each.sql).get_identifiers()}
        require_known("limit", used, self.limits)
        return self

    def conditions(self, case: Case) -> list[Condition]:
        """Someone with no transaction in the month gets no alert, and with only part of the month, only facts."""
        limits = {key: f"({value:g})" if value < 0 else f"{value:.12g}" for key, value in self.limits.items()}
        filled = (each.model_copy(update={"sql": Template(each.sql).safe_substitute(limits)}) for each in case.when)
        urges_saving = self.kind in ("tip", "praise") and self.topic in ("saving", "investing")
        return [IS_ACTIVE, *[IS_COMPLETE] * (self.kind != "fact"), *[CAN_SAVE] * urges_saving, *filled]


def _changed(rule: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Limits and the second case are changed key by key. New conditions replace both cases."""
    if "when" in changes:
        # A shipped message may rest on the conditions that go, as a missed payday's does. The rule's own does not.
        gone = ("otherwise", "details", *(("message",) if "details" in rule else ()))
        rule = {key: value for key, value in rule.items() if key not in gone}
    elif rule:
        require_known("limit", changes.get("limits", {}), rule.get("limits", {}))
    nested: dict[str, Any] = {
        key: {**rule.get(key, {}), **changes[key]} for key in ("limits", "otherwise") if key in changes
    }
    return {**rule, **changes, **nested}


def load_rules(settings: AlertSettings, taxonomy: Taxonomy) -> list[Rule]:
    """Every rule of the chosen set and of the configuration, those that are switched off included."""
    shipped = tomllib.loads((files(__package__) / "rule_sets" / f"{settings.rule_set}.toml").read_text("utf-8"))
    changes = dict(settings.rules)
    family = _changed(shipped.pop("excess"), changes.pop("excess", {}))
    for category in family.pop("categories", taxonomy.spending):
        if category in taxonomy.spending and category not in taxonomy.protected:
            title = family.get("title", "").replace("{category}", category.replace("_", " ")) or None
            shipped[f"excess_{category}"] = {**family, "topic": category, "variable": category, "title": title}
    variables = (*AMOUNTS, *taxonomy.spending, GAMBLING)
    shipped = {key: rule for key, rule in shipped.items() if rule.get("variable", "revenue") in variables}

    rules = []
    for key in {**shipped, **changes}:
        if key not in shipped and "when" not in changes[key]:
            raise ValueError(unknown("rule", key, shipped) + " (a new rule needs `when`)")
        try:
            spec = _changed(shipped.get(key, {}), changes.get(key, {}))
            rule = Rule(**{"id": key, "topic": key, "cooldown_months": settings.cooldown_months, **spec})
            require_known("variable", [rule.variable] if rule.variable else [], variables)
        except ValidationError as error:
            raise ValueError(f"rule {key}: {explain_invalid(error)}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"rule {key}: {error}") from None
        rules.append(rule)
    return rules


def columns_in(condition: str, columns: list[str]) -> list[str]:
    return [word for word in dict.fromkeys(re.findall(r"\w+", condition)) if word in columns]
