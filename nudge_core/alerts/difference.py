"""Who gains or loses which alert between two selections of one month."""

import pyarrow as pa

from nudge_core import sql

CHANGES = ("gained", "lost", "reworded")


def differences(con: sql.Connection, live: sql.Table, other: sql.Table) -> pa.Table:
    """A row for each alert that either selects. `change` is one of `CHANGES`, or NULL where both agree.

    `cause` is for an alert that only one selects: why the other doesn't.
    """
    return sql.query(
        con,
        """
        SELECT alert_id, customer_id, rule,
            if(live.status = 'selected', live.message, NULL) AS live_message,
            if(other.status = 'selected', other.message, NULL) AS other_message,
            CASE WHEN live_message IS NULL THEN 'gained' WHEN other_message IS NULL THEN 'lost'
                WHEN live_message <> other_message THEN 'reworded' END AS change,
            coalesce(live.status_reason, other.status_reason, 'the rule does not fire') AS cause
        FROM live FULL JOIN other USING (alert_id, customer_id, rule)
        WHERE live.status = 'selected' OR other.status = 'selected' ORDER BY rule, alert_id
        """,
        live=live,
        other=other,
    )
