"""Alerts in words, in the customer's language, from editable templates."""

import tomllib
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Any

import pandas as pd
import pyarrow as pa
from babel import Locale, UnknownLocaleError, dates, numbers

from nudge_core.alerts.rules import Rule
from nudge_core.alerts.settings import AlertSettings
from nudge_core.errors import ConfigError
from nudge_core.settings import require_known

Catalog = dict[str, dict[str, str]]
Alert = dict[str, Any]

LANGUAGES = ("en", "pt")
# Peers are mentioned only to someone who clearly spends more: those who spend less would take it as leave to spend.
ABOVE_PEERS = 1.1


class Voice:
    """One locale's templates and ways of writing figures. Babel is slow, and rounded figures repeat, so it caches."""

    def __init__(self, locale: Locale, catalog: Catalog, currency: str | None, month: date) -> None:
        self.locale, self.catalog, self.currency = locale, catalog, currency
        self.month = dates.format_skeleton("yMMMM", month, locale=locale)
        self.money = cache(self._money)
        self.percent = cache(lambda points: numbers.format_percent(points / 100, locale=locale))
        self.day = cache(lambda day: dates.format_date(day, "long", locale))

    def _money(self, amount: float, exact: bool = False) -> str:
        if self.currency is None:
            return numbers.format_decimal(amount, "#,##0.00" if exact else "#,##0", self.locale)
        pattern = None if exact else self.locale.currency_formats["standard"].pattern.replace(".00", "")
        return numbers.format_currency(amount, self.currency, pattern, self.locale, currency_digits=exact)

    def rounded(self, amount: float) -> str:
        return self.money(round(amount, 2), True) if 0 < abs(amount) < 10 else self.money(round(amount))

    def word(self, key: str) -> str:
        return self.catalog.get("words", {}).get(key, key.replace("_", " "))


def _one_line(name: str) -> str:
    """A merchant chooses its own name, so line breaks and terminal codes in it go no further."""
    return " ".join("".join(c if c.isprintable() else " " for c in name[:60]).split())


PLACEHOLDERS: dict[str, Callable[[Voice, Alert], object]] = {
    "own": lambda voice, alert: voice.rounded(alert["own_value"]),
    "own_exact": lambda voice, alert: voice.money(alert["own_value"], True),
    "reference": lambda voice, alert: voice.rounded(alert["reference_value"]),
    "reference_exact": lambda voice, alert: voice.money(alert["reference_value"], True),
    "stake": lambda voice, alert: voice.rounded(alert["money_at_stake"]),
    "yearly_stake": lambda voice, alert: voice.rounded(12 * alert["money_at_stake"]),
    "share": lambda voice, alert: voice.percent(round(100 * alert["share"])),
    "peer_amount": lambda voice, alert: voice.rounded(alert["peer_amount"]),
    "peer_share": lambda voice, alert: voice.percent(max(round(100 * alert["peer_share"]), 1)),
    "peers": lambda _, alert: alert["peers"],
    "months": lambda _, alert: alert["period_months"],
    "month": lambda voice, _: voice.month,
    "category": lambda voice, alert: voice.word(alert["variable"]),
    "merchant": lambda _, alert: _one_line(alert["merchant"]),
    "cadence": lambda voice, alert: voice.word(alert["cadence"]),
    "date": lambda voice, alert: voice.day(alert["charge_date"]),
}


def parse_locale(text: str | None) -> Locale | None:
    try:
        return Locale.parse(text.strip().replace("-", "_")) if text else None
    except UnknownLocaleError, ValueError:
        return None


@cache
def _placeholders(template: str) -> tuple[str, ...]:
    return tuple(field for _, field, _, _ in Formatter().parse(template) if field is not None)


def catalog_for(catalogs: dict[str, Catalog], locale: Locale) -> Catalog:
    """The language's templates, under those of the locale's own script and country."""
    merged: Catalog = {}
    parts = (locale.language, locale.script, locale.territory)
    for code in (locale.language, "_".join(filter(None, parts[:2])), "_".join(filter(None, parts)), str(locale)):
        for key, given in catalogs.get(code, {}).items():
            merged[key] = {**merged.get(key, {}), **given}
    return merged


def load_catalogs(settings: AlertSettings, rules: Sequence[Rule]) -> dict[str, Catalog]:
    """The templates of each language or locale, with the user's changes. The project's own must cover every rule."""
    catalogs = {
        code: tomllib.loads((files(__package__) / "locales" / f"{code}.toml").read_text("utf-8")) for code in LANGUAGES
    }
    needed = {case.message or rule.id for rule in rules if rule.enabled for case in rule.cases}
    for code, changes in settings.messages.items():
        locale = parse_locale(code)
        if locale is None:
            raise ValueError(f"messages: {code!r} is not a language code")
        require_known("message", changes, sorted({*catalogs["en"], *needed, *(rule.id for rule in rules)}))
        catalog = catalogs.setdefault(str(locale), {})
        for key, parts in changes.items():
            catalog[key] = {**catalog.get(key, {}), **parts}
            if key != "words":
                require_known(f"part of message {key}", parts, ("text", "peers", "action"))
                require_known("placeholder", [p for text in parts.values() for p in _placeholders(text)], PLACEHOLDERS)
    home = parse_locale(settings.locale)
    if home is None or not (at_home := catalog_for(catalogs, home)):
        raise ValueError(
            f"locale: there are no messages for {settings.locale!r}; the languages are {', '.join(catalogs)}"
        )
    for key in sorted(needed):
        if not {"text", "action"} <= at_home.get(key, {}).keys():
            raise ValueError(f"[alerts.messages.{home}.{key}] needs a `text` and an `action`")
    return catalogs


def write_messages(
    fired: pa.Table, customers: pd.DataFrame, catalogs: dict[str, Catalog], settings: AlertSettings, month: date
) -> pa.Table:
    """Add `message`, `action` and `locale`. A language without the template falls back to the project's."""
    home = parse_locale(settings.locale)
    assert home is not None

    @cache
    def voice_for(code: str | None, template: str) -> Voice:
        locale = parse_locale(code)
        # Plain `pt` at a bank whose locale is `pt_BR` gets the templates that the bank wrote for `pt_BR`.
        if locale and not locale.territory and locale.language == home.language:
            locale = locale if voice_of(locale).catalog == voice_of(home).catalog else home
        if locale is None or not {"text", "action"} <= voice_of(locale).catalog.get(template, {}).keys():
            return voice_for(settings.locale, template)
        return voice_of(locale)

    @cache
    def voice_of(locale: Locale) -> Voice:
        return Voice(locale, catalog_for(catalogs, locale), settings.currency, month)

    def fill(template: str, voice: Voice, alert: Alert) -> str:
        try:
            return template.format_map({key: PLACEHOLDERS[key](voice, alert) for key in _placeholders(template)})
        except TypeError, AttributeError:
            raise ConfigError(f"The message of {alert['rule']} uses a figure that the rule doesn't have.") from None

    locales = customers.set_index("customer_id").locale.reindex(fired["customer_id"].to_pandas()).fillna("").tolist()
    written = []
    for alert, code in zip(fired.to_pylist(), locales, strict=True):
        voice = voice_for(code, alert["template"])
        parts = voice.catalog[alert["template"]]
        is_above = "peers" in parts and 0 < ABOVE_PEERS * (alert["peer_amount"] or 0) < alert["own_value"]
        sentences = [
            fill(parts[part], voice, alert) for part in ("text", "peers", "action") if part != "peers" or is_above
        ]
        written.append((" ".join(sentences), sentences[-1], str(voice.locale)))
    for index, column in enumerate(("message", "action", "locale")):
        fired = fired.append_column(column, pa.array([row[index] for row in written], pa.string()))
    return fired.drop_columns("template")
