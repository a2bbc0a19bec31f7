"""The report's tables and opening lines, from a month's results."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.selection import STATUSES

Rows = list[dict[str, Any]]

ROWS_SHOWN = 12
STEPS = {
    "opted_out": "Opted out",
    "contradicted": "Praise beside a warning",
    "merged": "Same story as another",
    "cooling_down": "Told recently",
    "over_cap": "Over the month's cap",
    "disputed": "Called not right before",
    "withheld": "Withheld",
    "not_launched": "Outside the launch",
    "holdout": "Held out",
}


def funnel(by_status: Mapping[str, int]) -> Rows:
    left = sum(by_status.values())
    rows = [{"step": "Fired", "removed": None, "left": left}] if left else []
    for status in STATUSES[:-1] if left else ():
        left -= by_status.get(status, 0)
        rows.append({"step": STEPS[status], "removed": by_status.get(status, 0), "left": left})
    return rows


def rule_changes(now: Mapping[str, int], before: Mapping[str, int]) -> list[str]:
    """The rules whose count moved by more than chance would, the largest move first."""
    moves = {rule: now.get(rule, 0) - before.get(rule, 0) for rule in sorted({*now, *before})}
    notable = [r for r, move in moves.items() if abs(move) > 3 * (now.get(r, 0) + before.get(r, 0)) ** 0.5]
    return [
        f"{rule} fired {now.get(rule, 0):,} times, against {before.get(rule, 0):,} last month."
        for rule in sorted(notable, key=lambda rule: -abs(moves[rule]))[:4]
    ] or ["No rule fired markedly more or less than last month."]


def segment_tally(con: sql.Connection, alerts: sql.Table, segments: sql.Table, situation: sql.Table) -> pa.Table:
    """Counts for each peer group's active customers. Those of several shards add up."""
    return sql.query(
        con,
        """
        WITH alerted AS (
            SELECT customer_id, bool_or(kind = 'warning') AS is_warned, count(*) FILTER (status = 'selected') AS n
            FROM alerts GROUP BY customer_id
        )
        SELECT segment, count(*) AS customers, count(*) FILTER (is_warned) AS warned,
            coalesce(sum(n), 0)::BIGINT AS selected
        FROM segments JOIN situation USING (customer_id) LEFT JOIN alerted USING (customer_id)
        WHERE is_active GROUP BY segment
        """,
        alerts=alerts,
        segments=segments,
        situation=situation,
    )


def report_tables(con: sql.Connection, **tables: sql.Table) -> dict[str, Rows]:
    """Each has a bounded number of rows. `tables` are the month's, under their own names."""
    queries = {
        "by_rule": """
            SELECT rule, kind, count(*) AS fired, count(*) FILTER (status = 'selected') AS selected,
                sum(money_at_stake) FILTER (status = 'selected' AND kind IN ('warning', 'fact')) AS stake
            FROM alerts GROUP BY rule, kind
            ORDER BY list_position(['warning', 'fact', 'tip'], kind), fired DESC, rule""",
        "samples": f"""
            SELECT rule, kind,
                unnest(min({{'unsent': status <> 'selected', 'id': alert_id, 'status': status, 'message': message}}))
            FROM alerts GROUP BY rule, kind
            QUALIFY row_number() OVER (PARTITION BY min(story) ORDER BY count(*) DESC, rule) <= 3
            ORDER BY max(severity) DESC, count(*) DESC, rule LIMIT {ROWS_SHOWN}""",
        "by_segment": """
            SELECT segment, name, sum(tally.customers) AS customers, sum(warned) / sum(tally.customers) AS warned,
                sum(selected) AS selected
            FROM segment_tally AS tally JOIN segment_profiles USING (segment)
            GROUP BY segment, name ORDER BY segment""",
        "queue": f"""
            SELECT *, strftime("timestamp", '%d\u00a0%b') AS day
            FROM transaction_anomalies ORDER BY rank LIMIT {ROWS_SHOWN}""",
        "rejected": f"""
            SELECT source_file, reason, count(*) AS rows, min(source_row) AS first_row FROM rejected_rows
            GROUP BY source_file, reason ORDER BY rows DESC, source_file, reason LIMIT {ROWS_SHOWN}""",
    }
    with sql.bound(con, **tables):
        return {name: sql.query(con, text).to_pylist() for name, text in queries.items()}
