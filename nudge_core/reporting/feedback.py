"""What customers did with the alerts that they got."""

import pyarrow as pa

from nudge_core import sql

OUTCOMES = ("opened", "acted", "dismissed", "not_right")
FEEDBACK = pa.schema([("alert_id", pa.string()), ("outcome", pa.string())])


def count_feedback(con: sql.Connection, ledger: sql.Table, feedback: sql.Table) -> pa.Table:
    """One row for each rule and wording. An alert counts once under each outcome that it had."""
    counts = ", ".join(f"count(DISTINCT alert_id) FILTER (outcome = '{name}') AS {name}" for name in OUTCOMES)
    return sql.query(
        con,
        f"""SELECT rule, wording, count(DISTINCT alert_id) AS sent, {counts}
            FROM ledger LEFT JOIN feedback USING (alert_id) WHERE arm = 'treated'
            GROUP BY rule, wording ORDER BY rule, wording""",
        ledger=ledger,
        feedback=feedback,
    )
