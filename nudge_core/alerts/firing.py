"""Which rules fire for whom, and why one didn't."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.rules import Case, Rule
from nudge_core.cashflow.columns import NO_FORECASTS
from nudge_core.errors import ConfigError
from nudge_core.features.duplicates import TOTAL_REPEATS
from nudge_core.taxonomy import Taxonomy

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
SOURCE_TABLES = ("evidence", "situation", "recurring_payments", "repeated_charges")


def rule_sources(taxonomy: Taxonomy, **tables: sql.Table) -> dict[str, sql.Query]:
    """The tables that rules read, each joined to the customer's situation.

    `tables` are the month's `SOURCE_TABLES`, the window's `merchant_repeats`, and `cash_forecast` if there is one.
    """
    forecasts = "cash_forecast" if "cash_forecast" in tables else f"({NO_FORECASTS})"
    situation = f"""SELECT situation.*, coalesce(is_stretched, false) AS is_stretched
        FROM situation LEFT JOIN {forecasts} USING (customer_id)"""
    selections = {
        "evidence": "SELECT * FROM evidence",
        "recurring_payments": f"""
            SELECT recurring_payments.*,
                category IN {sql.literals(taxonomy.protected)} AND subcategory IS DISTINCT FROM 'gym' AS is_protected,
                date_diff('month', known_from, streak_start) AS months_before
            FROM recurring_payments JOIN situation USING (customer_id)""",
        "repeated_charges": f"""
            SELECT repeated_charges.*, repeats AS merchant_repeats, occasions AS merchant_occasions
            FROM repeated_charges JOIN ({TOTAL_REPEATS}) USING (merchant)""",
        "cash_forecast": f"""
            SELECT * EXCLUDE (is_stretched), category IN {sql.literals(taxonomy.protected)}
                OR coalesce(subcategory, '') IN ('giving', 'funeral', 'gambling') AS is_protected
            FROM {forecasts}""",
    }
    return {
        source: sql.Query(f"SELECT * FROM ({selection}) JOIN ({situation}) USING (customer_id)", tables)
        for source, selection in selections.items()
    }


def _is_about(rule: Rule) -> str:
    return f"variable = {sql.literal(rule.variable)}" if rule.variable else "true"


def _conditions(rule: Rule, case: Case) -> str:
    return " AND ".join(f"({condition.sql})" for condition in rule.conditions(case))


def _holds(rules: Sequence[Rule], conditions: str) -> str:
    """CASE keeps a condition from being tried on another variable's rows, where it might be an error."""
    about = " OR ".join(["false", *(_is_about(rule) for rule in rules if rule.enabled)])
    return f"CASE WHEN {about} THEN {conditions} END"


def _firing_sql(rule: Rule, case: Case, order: int, columns: Sequence[str]) -> str:
    given = {c: c for c in columns} | {str(c): text for c, text in case.details.items()}
    details = ", ".join(f"({given.get(c, 'NULL')})::{kind} AS {c}" for c, kind in DETAILS.items())
    constants = {
        "rule": rule.id,
        "kind": rule.kind,
        "topic": rule.topic,
        "story": case.story or rule.topic,
        "template": case.message or rule.id,
    }
    return f"""
        SELECT customer_id, {", ".join(f"{sql.literal(value)} AS {key}" for key, value in constants.items())},
            {sql.literal(rule.variable) if rule.variable else "category"} AS variable, {rule.severity} AS severity,
            {rule.cooldown_months} AS cooldown_months, {order} AS case_order,
            round(({case.own})::DOUBLE, 2) AS own_value, round(({case.reference})::DOUBLE, 2) AS reference_value,
            ({case.months})::INTEGER AS period_months, round(({case.stake})::DOUBLE, 2) AS money_at_stake,
            ({case.send_on})::DATE AS send_on, ({case.expires_on})::DATE AS expires_on, scale, {details}"""


def _fire_source(con: sql.Connection, rules: Sequence[Rule], name: str, source: sql.Query) -> pa.Table:
    """One pass over the source finds the few rows where some case holds, and only those are read again."""
    cases = [(rule, case, order) for rule in rules for order, case in enumerate(rule.cases)]
    # The rules of a family differ only in their variable, so their conditions are worked out once.
    tests: dict[str, list[Rule]] = {}
    for rule, case, _ in cases:
        tests.setdefault(_conditions(rule, case), []).append(rule)
    flags = ", ".join(f"{_holds(own, test)} AS test_{number}" for number, (test, own) in enumerate(tests.items()))
    any_holds = " OR ".join(f"test_{number}" for number in range(len(tests)))
    text = f"FROM (SELECT *, {flags} FROM ({source.text}) AS {name}) WHERE {any_holds}"
    found = sql.query(con, text, **source.tables)
    selections = [
        f"""{_firing_sql(rule, case, order, found.column_names)} FROM held AS {name}
            WHERE test_{list(tests).index(_conditions(rule, case))} AND {_is_about(rule)} AND {rule.enabled}"""
        for rule, case, order in cases
    ]
    return sql.query(con, f"WITH held AS MATERIALIZED (FROM found) {' UNION ALL '.join(selections)}", found=found)


def _fire(con: sql.Connection, rules: Sequence[Rule], sources: dict[str, sql.Query]) -> list[pa.Table]:
    own = {name: [rule for rule in rules if rule.source == name] for name in sources}
    try:
        return [_fire_source(con, own[name], name, source) for name, source in sources.items() if own[name]]
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        if len(rules) == 1:
            raise ConfigError(f"Rule {rules[0].id} can't be evaluated: {sql.brief(error)}") from None
    return [rows for rule in rules for rows in _fire(con, [rule], sources)]  # to name the one at fault


def fire_rules(con: sql.Connection, rules: Sequence[Rule], sources: dict[str, sql.Query]) -> pa.Table:
    """One row for each customer and rule that fired: its first case that holds, with the most money at stake."""
    return sql.query(
        con,
        """
        SELECT * EXCLUDE (case_order) FROM fired WHERE own_value IS NOT NULL
        QUALIFY row_number() OVER (
            PARTITION BY customer_id, rule ORDER BY case_order, money_at_stake DESC, merchant, charge_date
        ) = 1
        ORDER BY customer_id, rule
        """,
        fired=pa.concat_tables(_fire(con, rules, sources)),
    )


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
