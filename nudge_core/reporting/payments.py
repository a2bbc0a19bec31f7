"""The payments behind an alert."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.reporting.labels import Labels, counted, heading
from nudge_core.taxonomy import Taxonomy

PAYMENTS_SHOWN = 10
# A regular payment is judged against its earlier charges, whatever period its message names.
REGULAR_MONTHS = 4
# A message may be about one part of its rule's variable. That part is the one that adds up to the message's figure.
PARTS = {
    "fees_taxes": ["subcategory IN ('bank_fee', 'interest') AND category = 'fees_taxes'"],
    "card_expenses": ["subcategory = 'interest' AND instrument = 'credit_card'"],
    None: ["subcategory IN ('bank_fee', 'interest') AND amount < 0", "subcategory = 'interest' AND amount < 0"],
    "debt": ["subcategory = 'loan' AND amount > 0"],
}


@dataclass(frozen=True)
class Payments:
    """`largest` are in order of time. `total` is of all `count`, with money out as negative."""

    count: int
    total: Decimal
    months: int
    largest: list[dict[str, Any]]

    def describe(self, labels: Labels) -> str:
        shown = f"The {len(self.largest)} largest of " if self.count > len(self.largest) else ""
        monthly = f", or {labels.money(abs(self.total) / self.months)} a month over {self.months} months"
        total = f"{labels.exact(abs(self.total))} {'in' if self.total > 0 else 'out'}"
        return f"{shown}{counted(self.count, 'payment')}: {total}{monthly if self.months > 1 else ''}."


def _condition(alert: Mapping[str, Any], taxonomy: Taxonomy) -> str:
    spending, variable = f"category IN {sql.literals(taxonomy.spending)}", alert["variable"]
    if alert["merchant"]:
        is_one_price = alert["kind"] == "fact" and not alert["cadence"]
        price = f" AND abs(amount) = {alert['own_value']}" if is_one_price else ""
        return f"merchant = {sql.literal(alert['merchant'])}{price}"
    if variable in taxonomy.categories:
        return f"category = {sql.literal(variable)}"
    return {
        "revenue": "category = 'income'",
        "investments": "category = 'investment'",
        "expenses": spending,
        "card_expenses": f"{spending} AND instrument = 'credit_card'",
        "result": f"{spending} OR category = 'income'",
        "gambling_spend": "subcategory = 'gambling' AND amount < 0",
    }.get(variable, "true")


def payments_behind(con: sql.Connection, alert: Mapping[str, Any], own: sql.Table, taxonomy: Taxonomy) -> Payments:
    """`own` are the customer's transactions, with their `month`."""
    first, months = alert["period_start"], alert["period_months"]
    if alert["merchant"] and (alert["cadence"] or alert["kind"] != "fact"):
        first = min(first, shift(alert["month"], 1 - REGULAR_MONTHS))

    def rows_where(condition: str) -> list[dict[str, Any]]:
        text = f"""
            SELECT "timestamp", amount, category, coalesce(merchant, description) AS merchant,
                count(*) OVER () AS count, sum(amount) OVER () AS total
            FROM own WHERE month BETWEEN {sql.literal(first)} AND {sql.literal(alert["month"])} AND ({condition})
            ORDER BY (category = 'income') = {alert["variable"] == "revenue"} DESC, abs(amount) DESC, "timestamp" DESC
            LIMIT {PAYMENTS_SHOWN}"""
        return sql.query(con, text, own=own).to_pylist()

    parts = (rows_where(condition) for condition in PARTS.get(alert["variable"], ()))
    exact = (rows for rows in parts if rows and abs(abs(float(rows[0]["total"])) - alert["own_value"]) < 0.01)
    if part := next(exact, None):
        rows, months = part, 1
    elif not (rows := rows_where(_condition(alert, taxonomy))):
        return Payments(0, Decimal(0), 1, [])
    largest = [{**row, "merchant": row["merchant"] or heading(row["category"])} for row in rows]
    largest.sort(key=lambda row: row["timestamp"])
    return Payments(rows[0]["count"], rows[0]["total"], 1 if alert["merchant"] else months, largest)
