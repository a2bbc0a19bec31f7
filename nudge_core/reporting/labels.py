"""Our keys and figures as the pages' readers would say them."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from babel import Locale

from nudge_core.alerts.messages import Voice
from nudge_core.alerts.rules import Rule

LABELS = {
    "revenue": "money coming in",
    "expenses": "all spending",
    "result": "money left over",
    "card_expenses": "credit card spending",
    "fees_taxes": "fees and taxes",
    "communication": "phone, internet and TV",
    "debt": "debt payments",
    "gambling_spend": "betting",
    "personal": "personal items",
    "unclassified": "uncategorized payments",
    "age_band": "age",
    "kmeans": "K-means",
    "gmm": "Gaussian mixture",
    "kprototypes": "K-prototypes",
    "timeseries_kmeans": "Time-series K-means",
    "dbscan": "DBSCAN",
    "hdbscan": "HDBSCAN",
    "ward": "Ward",
    "modified_z": "modified z-score",
    "dtw": "shape over time (DTW)",
    "high_income_low_spending": "high income, low spending",
    "low_income_high_spending": "low income, high spending",
    "isolated": "unlike anyone else",
}
# How a category is known.
SOURCE_LABELS = {
    "override": "Your overrides",
    "label": "The bank's own label",
    "mcc": "Merchant category code",
    "match": "A matching payment",
    "name": "The customer's own name",
    "merchant": "The merchant's other payments",
    "words": "Words in the description",
    "model": "The text model",
    "none": "Not known",
}


def words(key: str) -> str:
    return LABELS.get(key, key.replace("_", " "))


def heading(key: str) -> str:
    text = words(key)
    return text[:1].upper() + text[1:]


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def _title(rule: Rule) -> str | None:
    """That of a rule for each category ends in the category's key."""
    key = f" on {(rule.variable or '').replace('_', ' ')}"
    return (
        f"{rule.title.removesuffix(key)} on {words(str(rule.variable))}"
        if rule.title and rule.title.endswith(key)
        else rule.title
    )


class Labels:
    """The pages are in English, in the project's currency."""

    def __init__(self, rules: Iterable[Rule], currency: str | None, month: date) -> None:
        self._titles = {rule.id: _title(rule) for rule in rules}
        self._voice = Voice(Locale("en"), {}, currency, month)

    def rule(self, rule: str) -> str:
        return self._titles.get(rule) or heading(rule)

    def money(self, amount: float | Decimal) -> str:
        return self._voice.rounded(float(amount))

    def exact(self, amount: float | Decimal) -> str:
        return self._voice.money(float(amount), True)
