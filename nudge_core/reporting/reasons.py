"""Why a customer did or didn't get a message, as a support agent would tell them."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from string import Formatter
from typing import Any

from nudge_core.alerts.firing import Unmet
from nudge_core.alerts.rules import Rule, columns_in
from nudge_core.months import parse_month
from nudge_core.reporting.labels import Labels, day, heading, words
from nudge_core.reporting.summary import BETTER_HIGHER

# For a condition that gives no reason of its own: the columns that mean something to a customer.
FIGURES = {
    "latest": "{latest:money} this month",
    "recent": "{recent:money} a month lately",
    "usual": "{usual:money} in a typical month before",
    "average": "{average:money} a month on average",
    "peer_amount": "{peer_amount:money} a month for similar customers",
    "share": "{share:percent} of their spending",
    "scale": "{scale:money} a month to live on",
    "months": "{months} months of history",
    "price": "a price of {price:money}",
    "previous_price": "{previous_price:money} before",
    "merchant": "paid to {merchant}",
}
LATELY_AND_BEFORE = f"{FIGURES['recent']}, {FIGURES['usual']}"
NOTHING_SPENT = "They have lately spent nothing on this."
NO_ROW = {
    "evidence": "We have no figure for this yet.",
    "recurring_payments": "We have found no regular payment of theirs.",
    "cash_forecast": "We have no balance for their account.",
    "repeated_charges": "No merchant charged them the same amount twice.",
}
NOT_SENT = {
    "opted_out": "They have opted out of such messages.",
    "contradicted": "It wouldn't fit beside the warning that they have this month.",
    "disputed": "They told us that a message like it was not right.",
    "over_cap": "More important messages used up the month's limit.",
    "not_launched": "They aren't yet among the customers who get messages.",
    "holdout": "They are in the comparison group, which gets no messages so that their effect can be measured.",
}


class _Figures(Formatter):
    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None:
            raise KeyError(format_spec)
        if isinstance(value, date):
            return day(value)
        if format_spec == "money":
            return self.labels.exact(value) if 0 < abs(value) < 100 else self.labels.money(value)
        if format_spec == "percent":
            return f"{value:.1%}" if 0 < abs(value) < 0.095 else f"{value:.0%}"
        if isinstance(value, int | float | Decimal):
            return f"{value:,.2f}".removesuffix(".00")
        return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())

    def fill(self, template: str, values: Mapping[str, Any]) -> str | None:
        """None if the customer lacks a figure that it names."""
        named = {key: words(str(values[key])) for key in ("variable", "category", "subcategory") if values.get(key)}
        try:
            return self.vformat(template, (), {**values, **named})
        except KeyError, IndexError, ValueError, TypeError, AttributeError:
            return None


def _no_rise(unmet: Unmet) -> bool:
    """Whether a condition on a rise in spending failed because there is none, which its own reason may not foresee."""
    recent, usual = unmet.values.get("recent"), unmet.values.get("usual")
    is_about_rise = bool(columns_in(unmet.condition, ["change"])) and unmet.values.get("variable") not in BETTER_HIGHER
    return is_about_rise and recent is not None and usual is not None and recent <= usual


def _reason(unmet: Unmet, figures: _Figures) -> str:
    if _no_rise(unmet):
        amounts = figures.fill(LATELY_AND_BEFORE, unmet.values)
        return f"It hasn't risen: {amounts}." if unmet.values["usual"] else NOTHING_SPENT
    if unmet.reason and (said := figures.fill(unmet.reason, unmet.values)):
        return re.sub(r"\b1 (month|day|time|payment|charge)s\b", r"1 \1", said)
    named = [column for column in columns_in(unmet.condition, list(unmet.values)) if column in FIGURES]
    if named == ["months"]:
        return f"We have too little of their history: {unmet.values['months']} of the months that it takes."
    shown = named if set(named) - {"scale", "months"} else ["recent", "usual", "price"]
    filled = [said for column in shown if (said := figures.fill(FIGURES[column], unmet.values))]
    return f"Their figures don't call for it: {', '.join(filled)}." if filled else "Their figures don't call for it."


def why_not_fired(rule: Rule, cases: Sequence[Sequence[Unmet]] | None, labels: Labels) -> str:
    """`cases` are those of `unmet_conditions`. The first unmet condition of each speaks for it."""
    if cases is None:
        return NO_ROW.get(rule.source, "We have no figure for this.")
    if not all(cases):
        return "It would apply now, but the rules have changed since this month was made."
    figures, values = _Figures(labels), cases[0][0].values
    reasons = list(dict.fromkeys(_reason(first, figures) for first, *_ in cases))
    said = NOTHING_SPENT if NOTHING_SPENT in reasons else " ".join(reasons)
    if not re.search(r"\d", said) and (values.get("recent") or values.get("usual")):
        amounts = figures.fill(LATELY_AND_BEFORE, values)
        return f"{said} {heading(values['variable'])}: {amounts}." if amounts and "variable" in values else said
    return said


def why_not_sent(status: str, status_reason: str, labels: Labels) -> str:
    if status == "merged":
        return f"“{labels.rule(status_reason.split()[0])}” is about the same money, and comes first."
    if status == "cooling_down":
        return f"They had a message like it for {parse_month(status_reason[-7:]):%B %Y}, so it is too soon for another."
    return NOT_SENT.get(status) or f"{status_reason[:1].upper()}{status_reason[1:].rstrip('.')}."
