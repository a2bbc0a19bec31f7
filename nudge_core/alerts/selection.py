"""Pacing: which of a month's alerts are worth a person's attention, and why each of the others is not."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.settings import AlertSettings

STATUSES = ("opted_out", "contradicted", "merged", "cooling_down", "over_cap", "holdout", "selected")
EVERY_TOPIC = "all"
OUTBOX_COLUMNS = """
    alert_id, customer_id, rule, kind, topic, severity, rank, message, action, locale, own_value, reference_value,
    period_start, period_months, peers, money_at_stake
"""
NO_OPT_OUTS = pa.table({"customer_id": pa.array([], pa.string()), "topic": pa.array([], pa.string())})
NO_HISTORY = """
    SELECT current_date AS month, '' AS alert_id, '' AS customer_id, '' AS kind, '' AS topic, '' AS story LIMIT 0
"""


def identify(con: sql.Connection, fired: sql.Table, month: date) -> pa.Table:
    """The same month, rule and customer always give the same `alert_id`."""
    return sql.query(
        con,
        f"""
        SELECT md5({sql.literal(f"{month}/")} || rule || '/' || customer_id) AS alert_id, *,
            ({sql.literal(month)} - to_months(period_months - 1))::DATE AS period_start
        FROM fired
        """,
        fired=fired,
    )


def select_alerts(
    con: sql.Connection,
    alerts: sql.Table,
    month: date,
    settings: AlertSettings,
    history: sql.Table | None = None,
    opt_outs: sql.Table = NO_OPT_OUTS,
) -> pa.Table:
    """Add `rank`, `status` and `status_reason`.

    `history` holds the alerts that went out, or would have but for the holdout. Those of this very month count
    against its cap, so selecting again after some were sent can't exceed it.
    """
    holdout = sql.hash_bucket(f"{sql.literal(settings.holdout_salt + '/')} || customer_id")
    this_month = sql.literal(month)
    return sql.query(
        con,
        f"""
        WITH past AS ({NO_HISTORY if history is None else "SELECT * FROM history"}),
        ranked AS (
            SELECT *, row_number() OVER (
                    PARTITION BY customer_id ORDER BY severity DESC, money_at_stake DESC, rule
                )::INTEGER AS rank,
                EXISTS (
                    FROM opt_outs AS o WHERE o.customer_id = a.customer_id AND o.topic IN (a.topic, '{EVERY_TOPIC}')
                ) AS is_opted_out,
                (kind = 'praise' OR topic = 'investing')
                    AND bool_or(kind = 'warning') OVER (PARTITION BY customer_id) AS is_contradicted
            FROM alerts AS a
        ),
        by_story AS (
            SELECT *, arg_min(rule, rank) FILTER (NOT is_opted_out AND NOT is_contradicted)
                OVER (PARTITION BY customer_id, story) AS story_lead
            FROM ranked
        ),
        by_topic AS (
            SELECT *, if(story_lead <> rule, story_lead, arg_min(rule, rank) FILTER (story_lead = rule)
                OVER (PARTITION BY customer_id, topic)) AS lead
            FROM by_story
        ),
        last_told AS (
            SELECT a.alert_id, max(past.month) AS told_in FROM alerts AS a JOIN past USING (customer_id)
            WHERE (past.topic = a.topic OR past.story = a.story) AND past.alert_id <> a.alert_id
                AND abs(date_diff('month', past.month, {this_month})) <= a.cooldown_months
                -- Praise must never silence a later warning on the same topic.
                AND (past.kind = 'warning' OR a.kind <> 'warning')
            GROUP BY a.alert_id
        ),
        sent_already AS (
            SELECT customer_id, count(*) AS sent FROM past WHERE month = {this_month} GROUP BY customer_id
        ),
        screened AS (
            SELECT by_topic.*, told_in, coalesce(sent, 0) AS sent,
                CASE WHEN is_opted_out THEN 'opted_out' WHEN is_contradicted THEN 'contradicted'
                    WHEN lead <> rule THEN 'merged' WHEN told_in IS NOT NULL THEN 'cooling_down' END AS blocked,
                alert_id IN (SELECT alert_id FROM past) AS was_sent
            FROM by_topic LEFT JOIN last_told USING (alert_id) LEFT JOIN sent_already USING (customer_id)
        ),
        decided AS (
            SELECT *, CASE
                WHEN blocked IS NOT NULL THEN blocked
                WHEN NOT was_sent AND sent + count(*) FILTER (blocked IS NULL AND NOT was_sent)
                    OVER (PARTITION BY customer_id ORDER BY rank) > {settings.max_per_month} THEN 'over_cap'
                WHEN {holdout} < {settings.holdout_share} * 65536 THEN 'holdout'
                ELSE 'selected' END AS status
            FROM screened
        )
        SELECT * EXCLUDE (is_opted_out, is_contradicted, story_lead, lead, told_in, sent, blocked, was_sent),
            CASE status
                WHEN 'opted_out' THEN 'the customer opted out of ' || topic
                WHEN 'contradicted' THEN 'the customer has a warning this month'
                WHEN 'merged' THEN lead || ' tells the same story'
                WHEN 'cooling_down' THEN 'an alert like it was selected in ' || strftime(told_in, '%Y-%m')
                WHEN 'over_cap' THEN 'the month already has {settings.max_per_month} alerts that come first'
                WHEN 'holdout' THEN 'the customer is held out, to measure the effect'
            END AS status_reason
        FROM decided ORDER BY customer_id, rank
        """,
        alerts=alerts,
        opt_outs=opt_outs,
        **({} if history is None else {"history": history}),
    )
