"""Which rules fire for whom, and why one didn't."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.rules import Case, Rule
from nudge_core.cashflow.columns import NO_FORECASTS
from nudge_core.errors import ConfigError
from nudge_core.features.duplicates import MERCHANT_HABITS
from nudge_core.taxonomy import WITHOUT_A_PAYEE, Taxonomy

DETAILS = {
    "share": "DOUBLE",
    "peers": "INTEGER",
    "peer_amount": "DOUBLE",
    "peer_share": "DOUBLE",
    "merchant": "VARCHAR",
    "cadence": "VARCHAR",
    "charge_date": "DATE",
    "subcategory": "VARCHAR",
    "merchants": "VARCHAR[]",
}
# The details that each source has a column for.
SOURCE_DETAILS = {
    "evidence": ("share", "peers", "peer_amount", "peer_share"),
    "recurring_payments": ("merchant", "cadence", "subcategory"),
    "repeated_charges": ("merchant", "charge_date"),
    "cash_forecast": ("merchant", "subcategory"),
}
FIGURES = {
    **dict.fromkeys(("own_value", "reference_value"), "DOUBLE"),
    **{"period_months": "INTEGER", "money_at_stake": "DOUBLE", "send_on": "DATE", "expires_on": "DATE"},
    **{"scale": "DOUBLE", **DETAILS},
}
MONEY = ("own_value", "reference_value", "money_at_stake")
SOURCE_TABLES = ("evidence", "situation", "recurring_payments", "repeated_charges")
CASES = pa.schema(
    dict.fromkeys(("rule", "kind", "topic", "story", "template", "causes", "variable"), pa.string())
    | {"severity": pa.int32(), "cooldown_months": pa.int32(), "source": pa.string()}
    | {"held_test": pa.int32(), "case_order": pa.int32()}
)


class Test(NamedTuple):
    """The SQL of a case."""

    conditions: str
    figures: tuple[str, ...]


def rule_sources(taxonomy: Taxonomy, **tables: sql.Table) -> dict[str, sql.Query]:
    """The tables that rules read, each joined to the customer's situation.

    `tables` are the month's `SOURCE_TABLES`, the window's `merchant_repeats`, and `cash_forecast` if there is one.
    """
    forecasts = "cash_forecast" if "cash_forecast" in tables else f"({NO_FORECASTS})"
    protected = f"category IN {sql.literals(taxonomy.protected)}"
    joined = f"""JOIN situation USING (customer_id)
        LEFT JOIN (SELECT customer_id, is_stretched FROM {forecasts}) USING (customer_id)"""
    every = "* REPLACE (coalesce(is_stretched, false) AS is_stretched)"
    selections = {
        "evidence": f"SELECT {every} FROM evidence {joined}",
        "recurring_payments": f"""
            SELECT {every}, {protected} AND subcategory IS DISTINCT FROM 'gym' AS is_protected,
                date_diff('month', known_from, streak_start) AS months_before
            FROM recurring_payments {joined}""",
        "repeated_charges": f"SELECT {every} FROM repeated_charges JOIN ({MERCHANT_HABITS}) USING (merchant) {joined}",
        "cash_forecast": f"""
            SELECT *, {protected} OR coalesce(subcategory, '') IN ('giving', 'funeral', 'gambling') AS is_protected,
                merchant NOTNULL AND coalesce(subcategory, '') NOT IN {WITHOUT_A_PAYEE} AS has_payee
            FROM {forecasts} JOIN situation USING (customer_id)""",
    }
    return {source: sql.Query(selection, tables) for source, selection in selections.items()}


def _is_about(rule: Rule) -> str:
    return f"variable = {sql.literal(rule.variable)}" if rule.variable else "true"


def _conditions(rule: Rule, case: Case) -> str:
    return " AND ".join(f"({condition.sql})" for condition in rule.conditions(case))


def _figures(rule: Rule, case: Case) -> tuple[str, ...]:
    """SQL for each of FIGURES."""
    given = {c: c for c in SOURCE_DETAILS[rule.source]} | {str(c): text for c, text in case.details.items()}
    shown = (case.own, case.reference, case.months, case.stake, case.send_on, case.expires_on, "scale")
    return (*shown, *(given.get(column, "NULL") for column in DETAILS))


def _by_test(column: str, texts: Sequence[str]) -> str:
    """SQL for the column as the row's test gives it. Most tests agree, so the commonest text is bound once."""
    tests: dict[str, list[int]] = {}
    for number, text in enumerate(texts):
        tests.setdefault(text, []).append(number)
    *others, commonest = sorted(tests, key=lambda text: len(tests[text]))
    chosen = f"({commonest})::{FIGURES[column]}"
    if others:
        cases = (f"WHEN held_test = {n} THEN ({text})::{FIGURES[column]}" for text in others for n in tests[text])
        chosen = f"CASE {' '.join(cases)} ELSE {chosen} END"
    return f"round({chosen}, 2) AS {column}" if column in MONEY else f"{chosen} AS {column}"


def _held(name: str, source: sql.Query, tests: Mapping[Test, Sequence[Rule]]) -> str:
    """SQL for a row for each test that holds on a row of the source, in one pass over it."""

    def flag(number: int, test: Test) -> str:
        """CASE keeps a condition from being tried on another variable's rows, where it might be an error."""
        about = " OR ".join(["false", *(_is_about(rule) for rule in tests[test] if rule.enabled)])
        return f"CASE WHEN {about} THEN {test.conditions} END AS test_{number}"

    numbers = range(len(tests))
    figures = map(_by_test, FIGURES, zip(*(test.figures for test in tests), strict=True), strict=True)
    return f"""
        SELECT customer_id, '{name}' AS source, held_test, {"variable" if name == "evidence" else "category"} AS about,
            {", ".join(figures)}
        FROM (
            SELECT *, unnest([{", ".join(f"if(test_{n}, {n}, NULL)" for n in numbers)}]) AS held_test
            FROM (SELECT *, {", ".join(starmap(flag, enumerate(tests)))} FROM ({source.text}) AS {name})
            WHERE {" OR ".join(f"test_{n}" for n in numbers)}
        ) AS {name} WHERE held_test NOTNULL"""


def _fire(con: sql.Connection, rules: Sequence[Rule], sources: dict[str, sql.Query]) -> pa.Table:
    # The rules of a family differ only in their variable, so they share their tests.
    tests: dict[str, dict[Test, list[Rule]]] = {}
    cases = []
    for rule in (rule for rule in rules if rule.source in sources):
        own = tests.setdefault(rule.source, {})
        for order, case in enumerate(rule.cases):
            own.setdefault(test := Test(_conditions(rule, case), _figures(rule, case)), []).append(rule)
            named = (rule.id, rule.kind, rule.topic, case.story or rule.topic, case.message or rule.id, case.causes)
            place = (rule.source, list(own).index(test), order)
            cases += [(*named, rule.variable, rule.severity, rule.cooldown_months, *place)] * rule.enabled
    return sql.query(
        con,
        f"""
        SELECT customer_id, rule, kind, topic, story, template, causes, about AS variable, severity, cooldown_months,
            {", ".join(FIGURES)}
        FROM ({" UNION ALL ".join(_held(name, sources[name], own) for name, own in tests.items())})
            JOIN rule_cases USING (source, held_test)
        WHERE own_value NOTNULL AND coalesce(rule_cases.variable = about, true)
        QUALIFY row_number() OVER (
            PARTITION BY customer_id, rule ORDER BY case_order, money_at_stake DESC, merchant, charge_date
        ) = 1
        ORDER BY customer_id, rule
        """,
        rule_cases=pa.Table.from_pylist([dict(zip(CASES.names, case, strict=True)) for case in cases], CASES),
        **{alias: table for name in tests for alias, table in sources[name].tables.items()},
    )


def fire_rules(con: sql.Connection, rules: Sequence[Rule], sources: dict[str, sql.Query]) -> pa.Table:
    """One row for each customer and rule that fired: its first case that holds, with the most money at stake."""
    try:
        return _fire(con, rules, sources)
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        if len(rules) == 1:
            raise ConfigError(f"Rule {rules[0].id} can't be evaluated: {sql.brief(error)}") from None
        for rule in rules:  # to name the one at fault
            fire_rules(con, [rule], sources)
        raise


@dataclass(frozen=True)
class Unmet:
    """A condition that failed, with the row that it was tried on and the limits, which `reason` may name."""

    condition: str
    values: dict[str, Any]
    reason: str | None


def unmet_conditions(con: sql.Connection, rule: Rule, sources: dict[str, pa.Table]) -> list[list[Unmet]] | None:
    """For one customer's `sources`: what each case lacks, on the row that comes nearest. None if there is no row."""
    table = sources[rule.source]
    cases = []
    for case in rule.cases:
        conditions = rule.conditions(case)
        holds = ", ".join(f"coalesce(({condition.sql}), false)" for condition in conditions)
        text = f"""SELECT *, [{holds}] AS holds FROM {rule.source} WHERE {_is_about(rule)}
            ORDER BY list_sum(holds::INTEGER[]) DESC LIMIT 1"""
        rows = sql.query(con, text, **{rule.source: table}).to_pylist()
        if not rows:
            return None
        cases.append(
            [
                Unmet(condition.sql, {**rows[0], **rule.limits}, condition.reason)
                for condition, held in zip(conditions, rows[0]["holds"], strict=True)
                if not held
            ]
        )
    return cases
