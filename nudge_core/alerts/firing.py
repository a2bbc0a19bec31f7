"""Which rules fire for whom, and why one didn't."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.rules import Case, Rule, columns_in
from nudge_core.errors import ConfigError
from nudge_core.features.recurring import TOTAL_REPEATS
from nudge_core.taxonomy import Taxonomy

DETAILS = {
    "share": "DOUBLE",
    "peers": "INTEGER",
    "peer_amount": "DOUBLE",
    "peer_share": "DOUBLE",
    "merchant": "VARCHAR",
    "cadence": "VARCHAR",
    "charge_date": "DATE",
}


def rule_sources(con: sql.Connection, taxonomy: Taxonomy, **tables: sql.Table) -> dict[str, pa.Table]:
    """The three tables that rules read, each joined to the customer's situation.

    `tables` are `evidence`, `situation`, `customers`, `recurring_payments`, `repeated_charges`, and the window's
    `merchant_repeats`.
    """
    selections = {
        "evidence": "SELECT * FROM evidence",
        "recurring_payments": f"""
            SELECT recurring_payments.*, category IN {sql.literals(taxonomy.protected)} AS is_protected,
                date_diff('month', first_month, streak_start) AS months_before
            FROM recurring_payments JOIN customers USING (customer_id)""",
        "repeated_charges": f"""
            SELECT repeated_charges.*, repeats AS merchant_repeats, occasions AS merchant_occasions
            FROM repeated_charges JOIN ({TOTAL_REPEATS}) USING (merchant)""",
    }
    return {
        source: sql.query(con, f"SELECT * FROM ({selection}) JOIN situation USING (customer_id)", **tables)
        for source, selection in selections.items()
    }


def _rows_of(rule: Rule) -> str:
    return f"{rule.source} WHERE " + (f"variable = {sql.literal(rule.variable)}" if rule.variable else "true")


def _firing_sql(rule: Rule, case: Case, order: int, columns: Sequence[str]) -> str:
    details = ", ".join(f"{c if c in columns else 'NULL'}::{kind} AS {c}" for c, kind in DETAILS.items())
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
            scale, {details}
        FROM {_rows_of(rule)} AND {" AND ".join(f"({condition})" for condition in rule.conditions(case))}"""


def fire_rules(con: sql.Connection, rules: Sequence[Rule], sources: dict[str, pa.Table]) -> pa.Table:
    """One row for each customer and rule that fired: its first case that holds, with the most money at stake."""
    fired = []
    for rule in rules:
        for order, case in enumerate(rule.cases):
            text = _firing_sql(rule, case, order, sources[rule.source].column_names)
            try:
                rows = sql.query(
                    con, text if rule.enabled else f"{text} LIMIT 0", **{rule.source: sources[rule.source]}
                )
            except (duckdb.ProgrammingError, duckdb.DataError) as error:
                raise ConfigError(f"Rule {rule.id} can't be evaluated: {sql.brief(error)}") from None
            fired.append(rows)
    return sql.query(
        con,
        """
        SELECT * EXCLUDE (case_order) FROM fired WHERE own_value IS NOT NULL
        QUALIFY row_number() OVER (
            PARTITION BY customer_id, rule ORDER BY case_order, money_at_stake DESC, merchant, charge_date
        ) = 1
        ORDER BY customer_id, rule
        """,
        fired=pa.concat_tables(fired),
    )


@dataclass(frozen=True)
class Unmet:
    """A condition that didn't hold, and the values of the columns that it names."""

    condition: str
    values: dict[str, Any]


def unmet_conditions(con: sql.Connection, rule: Rule, sources: dict[str, pa.Table]) -> list[list[Unmet]] | None:
    """For one customer's `sources`: what each case lacks, on the row that comes nearest. None if there is no row."""
    table = sources[rule.source]
    cases = []
    for case in rule.cases:
        conditions = rule.conditions(case)
        holds = ", ".join(f"coalesce(({condition}), false)" for condition in conditions)
        text = f"SELECT *, [{holds}] AS holds FROM {_rows_of(rule)} ORDER BY list_sum(holds::INTEGER[]) DESC LIMIT 1"
        rows = sql.query(con, text, **{rule.source: table}).to_pylist()
        if not rows:
            return None
        cases.append(
            [
                Unmet(condition, {column: rows[0][column] for column in columns_in(condition, table.column_names)})
                for condition, held in zip(conditions, rows[0]["holds"], strict=True)
                if not held
            ]
        )
    return cases
