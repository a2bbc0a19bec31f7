"""Alerts in words, in the customer's language, from editable templates."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Formatter
from typing import Any

import pandas as pd
import pyarrow as pa
from babel import Locale, UnknownLocaleError, dates, lists, numbers

from nudge_core.alerts.rules import Rule
from nudge_core.alerts.settings import AlertSettings
from nudge_core.errors import ConfigError
from nudge_core.settings import require_known

Catalog = dict[str, dict[str, str]]
Alert = dict[str, Any]

LANGUAGES = ("en", "pt")
# In the order in which they are read. Those between the first and the last are written only where they apply.
PARTS = ("text", "subcategory", "merchants", "peers", "action")
WRITTEN = ("message", "action", "locale", "wording", "wordings")
STANDARD = "standard"
# Peers are mentioned only to someone who clearly spends more: those who spend less would take it as leave to spend.
ABOVE_PEERS = 1.1

_pattern = cache(numbers.parse_pattern)


class Voice:
    """One locale's templates and ways of writing figures. Babel is slow, and rounded figures repeat, so it caches."""

    def __init__(self, locale: Locale, catalog: Catalog, currency: str | None, month: date) -> None:
        self.locale, self.catalog, self.currency = locale, catalog, currency
        self.month = dates.format_skeleton("yMMMM", month, locale=locale)
        self.code, self.money, self.sentences = str(locale), cache(self._money), cache(self._sentences)
        self.percent = cache(lambda points: numbers.format_percent(points / 100, locale=locale))
        self.day = cache(lambda day: dates.format_date(day, "long", locale))
        self.wordings = cache(
            lambda key: [STANDARD, *sorted(k[len(key) + 1 :] for k in catalog if k.startswith(f"{key}/"))]
        )

    def _money(self, amount: float, exact: bool = False) -> str:
        if self.currency is None:
            return numbers.format_decimal(amount, _pattern("#,##0.00" if exact else "#,##0"), self.locale)
        pattern = None if exact else _pattern(self.locale.currency_formats["standard"].pattern.replace(".00", ""))
        return numbers.format_currency(amount, self.currency, pattern, self.locale, currency_digits=exact)

    def rounded(self, amount: float) -> str:
        return self.money(round(amount, 2), True) if 0 < abs(amount) < 10 else self.money(round(amount))

    def _sentences(self, key: str, wording: str | None) -> list[tuple[str, str]]:
        parts = {**self.catalog[key], **self.catalog.get(f"{key}/{wording}", {})}
        return [(part, parts[part]) for part in PARTS if parts.get(part)]

    def word(self, key: str) -> str:
        return self.catalog.get("words", {}).get(key, key.replace("_", " "))


def one_line(name: str) -> str:
    """A merchant chooses its own name, so line breaks and terminal codes in it go no further."""
    return " ".join("".join(c if c.isprintable() else " " for c in name[:60]).split())


def without_merchants(alert: Mapping[str, Any]) -> str:
    """The message for readers who mustn't see its merchants, since one may be a person."""
    message = alert["message"]
    for name in sorted(filter(None, [alert["merchant"], *(alert["merchants"] or [])]), key=len, reverse=True):
        message = message.replace(one_line(name), "[merchant]")
    return message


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
    "days": lambda _, alert: round(alert["reference_value"]),
    "months": lambda _, alert: alert["period_months"],
    "month": lambda voice, _: voice.month,
    "category": lambda voice, alert: voice.word(alert["variable"]),
    "merchant": lambda _, alert: one_line(alert["merchant"]),
    "merchants": lambda voice, alert: lists.format_list(list(map(one_line, alert["merchants"])), locale=voice.locale),
    "subcategory": lambda voice, alert: voice.word(alert["subcategory"]),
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


def _checked(key: str, parts: dict[str, str]) -> dict[str, str]:
    if key != "words":
        require_known(f"part of message {key}", parts, PARTS)
        require_known("placeholder", [p for text in parts.values() for p in _placeholders(text)], PLACEHOLDERS)
    return parts


def _changes(settings: AlertSettings, known: Sequence[str]) -> Iterator[tuple[str, str, dict[str, str]]]:
    """The user's templates, each with its language and key. That of a further wording is `message/name`."""
    for code, messages in settings.messages.items():
        require_known("message", messages, known)
        yield from ((code, key, parts) for key, parts in messages.items())
    for code, worded in settings.wordings.items():
        require_known("message", worded, [key for key in known if key != "words"])
        for key, wordings in worded.items():
            if STANDARD in wordings:
                raise ValueError(f"wordings: {STANDARD!r} is the name of the message itself; choose another")
            yield from ((code, f"{key}/{name}", parts) for name, parts in wordings.items())


def load_catalogs(settings: AlertSettings, rules: Sequence[Rule]) -> dict[str, Catalog]:
    """The templates of each language or locale, with the user's changes. The project's own must cover every rule."""
    catalogs = {
        code: tomllib.loads((files(__package__) / "locales" / f"{code}.toml").read_text("utf-8")) for code in LANGUAGES
    }
    needed = {case.message or rule.id for rule in rules if rule.enabled for case in rule.cases}
    for code, key, parts in _changes(settings, sorted({*catalogs["en"], *needed, *(rule.id for rule in rules)})):
        locale = parse_locale(code)
        if locale is None:
            raise ValueError(f"messages: {code!r} is not a language code")
        catalog = catalogs.setdefault(str(locale), {})
        catalog[key] = {**catalog.get(key, {}), **_checked(key, parts)}
    for key in sorted({key for worded in settings.wordings.values() for key in worded} - needed):
        if used := {c.message for rule in rules if rule.id == key for c in rule.cases if c.message not in (None, key)}:
            raise ValueError(f"wordings: the messages of {key} are called {' and '.join(sorted(map(str, used)))}")
    home = parse_locale(settings.locale)
    if home is None or not (at_home := catalog_for(catalogs, home)):
        raise ValueError(
            f"locale: there are no messages for {settings.locale!r}; the languages are {', '.join(catalogs)}"
        )
    for key in sorted(needed):
        if not {"text", "action"} <= at_home.get(key, {}).keys():
            raise ValueError(f"[alerts.messages.{home}.{key}] needs a `text` and an `action`")
    return catalogs


def _applies(part: str, alert: Alert) -> bool:
    if part == "peers":
        return 0 < ABOVE_PEERS * (alert["peer_amount"] or 0) < alert["own_value"]
    return part in ("text", "action") or bool(alert.get(part))


def _assign(names: Sequence[str], alert: Alert) -> str:
    """The wording with the lowest hash. So a new wording takes its share from the others, and moves nobody else."""
    return min(names, key=lambda name: sha256(f"{alert['rule']}/{name}/{alert['customer_id']}".encode()).digest())


def _write(voice: Voice, alert: Alert) -> tuple[str | None, ...]:
    key = alert["template"]
    names = voice.wordings(key)
    wording = _assign(names, alert) if len(names) > 1 else None
    try:
        sentences = {
            part: text.format_map({name: PLACEHOLDERS[name](voice, alert) for name in _placeholders(text)})
            for part, text in voice.sentences(key, wording)
            if _applies(part, alert)
        }
    except TypeError, AttributeError:
        raise ConfigError(f"The message of {alert['rule']} uses a figure that the rule doesn't have.") from None
    choice = wording and f"{voice.locale.language} {key}: {', '.join(names)}"
    return " ".join(sentences.values()), sentences.get("action", ""), voice.code, wording, choice


def write_messages(
    fired: pa.Table, customers: pd.DataFrame, catalogs: dict[str, Catalog], settings: AlertSettings, month: date
) -> pa.Table:
    """Add the columns `WRITTEN`. A language without the template falls back to the project's."""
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

    locales = customers.set_index("customer_id").locale.reindex(fired["customer_id"].to_pandas()).fillna("").tolist()
    alerts = zip(fired.to_pylist(), locales, strict=True)
    written = [_write(voice_for(code, alert["template"]), alert) for alert, code in alerts]
    for index, column in enumerate(WRITTEN):
        fired = fired.append_column(column, pa.array([row[index] for row in written], pa.string()))
    return fired.drop_columns("template")
