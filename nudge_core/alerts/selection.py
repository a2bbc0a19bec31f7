"""Pacing: which of a month's alerts are worth a person's attention, and why each of the others is not."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts import holds
from nudge_core.alerts.holds import Holds
from nudge_core.alerts.settings import AlertSettings

# In the order in which they are decided. Those after the cap leave their place empty, so that they never add an alert.
STATUSES = (
    *("opted_out", "contradicted", "merged", "disputed", "cooling_down", "over_cap"),
    *("withheld", "not_launched", "holdout", "selected"),
)
DECISION_COLUMNS = ("status", "status_reason", "paced_status")
OUTBOX_COLUMNS = """
    alert_id, customer_id, rule, kind, topic, severity, rank, message, action, locale, own_value, reference_value,
    period_start, period_months, peers, money_at_stake, wording, send_on, expires_on
"""
NO_HISTORY = """
    SELECT current_date AS month, '' AS alert_id, '' AS customer_id, '' AS kind, '' AS topic, '' AS story, '' AS arm
    LIMIT 0
"""
# Whether `past` holds back the alert `a`, but for their months. Praise must never silence a warning on its topic.
COOLS_DOWN = """
    past.customer_id = a.customer_id AND (past.topic = a.topic OR past.story = a.story)
    AND past.alert_id <> a.alert_id AND (past.kind = 'warning' OR a.kind <> 'warning')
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


def _is_among(share: float, salt: str) -> str:
    """SQL for a stable share of customers. A larger share keeps everyone whom a smaller one had."""
    return f"{sql.hash_bucket(f'{sql.literal(salt + "/")} || customer_id')} < {share} * 65536"


def select_alerts(
    con: sql.Connection,
    alerts: sql.Table,
    month: date,
    settings: AlertSettings,
    history: sql.Table | None = None,
    held: Holds = holds.NONE,
    earlier: sql.Table | None = None,
) -> pa.Table:
    """Add `rank`, `status` and `status_reason`, and `paced_status`: that had all the `earlier` alerts been delivered.

    `history` is the ledger, up to this month. What it has of this month stands, and counts against the cap. An alert
    that was held out cools its topic down while its customer is held out, so that both arms pass the same selection.
    """
    is_held_out, this_month = _is_among(settings.holdout_share, settings.holdout_salt), sql.literal(month)
    told = "month, alert_id, customer_id, kind, topic, story"
    paced = f"""UNION ALL SELECT true, {told}, 'treated' FROM earlier
        WHERE paced_status IN ('selected', 'holdout') AND month < {this_month}"""
    given = {"history": history, "earlier": earlier} | {name: rows or None for name, rows in vars(held).items()}
    return sql.query(
        con,
        f"""
        WITH ledger AS (
            SELECT false AS is_paced, {told}, arm FROM {f"({NO_HISTORY})" if history is None else "history"}
            {"" if earlier is None else paced}
        ),
        past AS (FROM ledger WHERE arm = 'treated' OR (arm = 'holdout' AND {is_held_out})),
        handed_over AS (
            SELECT is_paced, alert_id, customer_id, if(bool_or(arm = 'holdout'), 'holdout', 'selected') AS settled
            FROM ledger WHERE month = {this_month} GROUP BY ALL
        ),
        ranked AS (
            SELECT alert_id, customer_id, rule, kind, topic, story, cooldown_months, row_number() OVER (
                    PARTITION BY customer_id ORDER BY severity DESC, money_at_stake DESC, rule
                )::INTEGER AS rank,
                {holds.IS_OPTED_OUT if held.opt_outs else "false"} AS is_opted_out,
                {holds.IS_DISPUTED if held.disputed else "false"} AS is_disputed,
                {holds.WITHHELD_FOR if held.withheld else "NULL::VARCHAR"} AS withheld_for,
                (kind = 'praise' OR topic IN ('investing', 'saving'))
                    AND bool_or(kind = 'warning') OVER (PARTITION BY customer_id) AS is_contradicted
            FROM alerts AS a
        ),
        by_story AS (
            SELECT *,
                CASE WHEN withheld_for IS NOT NULL THEN 'withheld'
                    WHEN NOT {_is_among(settings.launch_share, f"launch/{settings.holdout_salt}")} THEN 'not_launched'
                    WHEN {is_held_out} THEN 'holdout' ELSE 'selected' END AS late,
                arg_min(rule, rank) FILTER (NOT is_opted_out AND NOT is_contradicted)
                    OVER (PARTITION BY customer_id, story) AS story_lead
            FROM ranked
        ),
        by_topic AS (
            SELECT *, if(story_lead <> rule, story_lead, arg_min(rule, rank) FILTER (story_lead = rule)
                OVER (PARTITION BY customer_id, topic)) AS lead
            FROM by_story
        ),
        last_told AS (
            SELECT is_paced, a.alert_id, max(past.month) AS told_in FROM alerts AS a JOIN past ON {COOLS_DOWN}
            WHERE date_diff('month', past.month, {this_month}) BETWEEN 0 AND a.cooldown_months
            GROUP BY ALL
        ),
        sent_already AS (SELECT is_paced, customer_id, count(*) AS sent FROM handed_over GROUP BY ALL),
        -- From here on each alert is there twice: as things are, and as if paced.
        screened AS (
            SELECT is_paced, alert_id, customer_id, rank, lead, withheld_for, late, told_in, coalesce(sent, 0) AS sent,
                CASE WHEN settled IS NOT NULL THEN settled WHEN is_opted_out THEN 'opted_out'
                    WHEN is_contradicted THEN 'contradicted' WHEN lead <> rule THEN 'merged'
                    WHEN is_disputed THEN 'disputed' WHEN told_in IS NOT NULL THEN 'cooling_down' END AS early
            FROM (SELECT *, unnest([false, true]) AS is_paced FROM by_topic)
                LEFT JOIN last_told USING (is_paced, alert_id) LEFT JOIN sent_already USING (is_paced, customer_id)
                LEFT JOIN handed_over USING (is_paced, alert_id, customer_id)
        ),
        decided AS MATERIALIZED (
            SELECT * EXCLUDE (customer_id), CASE
                WHEN early IS NOT NULL THEN early
                WHEN sent + sum((early IS NULL)::INTEGER) OVER (PARTITION BY is_paced, customer_id ORDER BY rank)
                    > {settings.max_per_month} THEN 'over_cap'
                ELSE late END AS status
            FROM screened
        )
        SELECT alerts.*, rank, status,
            CASE status
                WHEN 'opted_out' THEN 'the customer opted out of ' || topic
                WHEN 'contradicted' THEN 'the customer has a warning this month'
                WHEN 'merged' THEN lead || ' tells the same story'
                WHEN 'disputed' THEN 'the customer said that an alert like it was not right'
                WHEN 'cooling_down' THEN 'an alert like it was delivered for ' || strftime(told_in, '%Y-%m')
                WHEN 'over_cap' THEN 'the month already has {settings.max_per_month} alerts that come first'
                WHEN 'withheld' THEN 'it was withheld: ' || withheld_for
                WHEN 'not_launched' THEN 'the customer is not among those who get alerts yet'
                WHEN 'holdout' THEN 'the customer is held out, to measure the effect'
            END AS status_reason, paced_status
        FROM alerts JOIN (FROM decided WHERE NOT is_paced) USING (alert_id)
            JOIN (SELECT alert_id, status AS paced_status FROM decided WHERE is_paced) USING (alert_id)
        ORDER BY customer_id, rank
        """,
        alerts=alerts,
        **{name: rows for name, rows in given.items() if rows is not None},
    )


def outbox(alerts: sql.Table, ledger: sql.Table) -> sql.Query:
    """What the month's `ledger` has sent, as it was sent, and the selected alerts that are still to go."""
    return sql.Query(
        f"""
        SELECT {OUTBOX_COLUMNS} FROM (
            FROM alerts ANTI JOIN ledger USING (alert_id) WHERE status = 'selected'
            UNION ALL BY NAME
            (SELECT DISTINCT ON (alert_id) * FROM ledger WHERE arm <> 'holdout' ORDER BY delivered_at DESC)
        ) ORDER BY customer_id, rank, rule
        """,
        {"alerts": alerts, "ledger": ledger},
    )


def taken_away(
    con: sql.Connection, alerts: sql.Table, month: date, today: date, ledger: sql.Table, held: Holds
) -> pa.Table:
    """Add `taken`: why an alert that was selected may no longer go out, or NULL.

    One that a later month's message has overtaken has expired, like one that is past its day.
    """
    return sql.query(
        con,
        f"""
        SELECT *, CASE
            WHEN {holds.IS_OPTED_OUT} OR {holds.IS_DISPUTED} THEN 'opted out'
            WHEN {holds.WITHHELD_FOR} IS NOT NULL THEN 'withheld'
            WHEN expires_on < {sql.literal(today)} OR EXISTS (
                FROM ledger AS past WHERE {COOLS_DOWN} AND past.arm <> 'refused'
                    AND date_diff('month', {sql.literal(month)}, past.month) BETWEEN 1 AND a.cooldown_months
            ) THEN 'expired' END AS taken
        FROM alerts AS a ORDER BY customer_id, rank
        """,
        alerts=alerts,
        ledger=ledger,
        **vars(held),
    )
