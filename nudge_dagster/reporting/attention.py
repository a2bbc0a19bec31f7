"""The sentences of the report's first screen."""

from typing import Any

from nudge_core import sql
from nudge_core.alerts import brake
from nudge_core.ingest.feed import HARMLESS
from nudge_core.months import shift
from nudge_core.reporting import summary
from nudge_core.reporting.labels import Labels, counted, day
from nudge_core.segmentation.schedule import Step
from nudge_dagster.assets.alerts import surges
from nudge_dagster.delivery.ledger import rows_of
from nudge_dagster.pipeline.draft import Draft

# A message is doubted when this share of those who got it, and this many of them, say that it is not right.
DISPUTED_SHARE, DISPUTED_COUNT = 0.1, 5
LOW_COVERAGE = 0.7


def _handed_over(draft: Draft) -> dict[str, Any]:
    reader, ledger = draft.everyone, draft.workspace.ledger
    files = [path for path in ledger.between(draft.month, draft.month) if path.suffix == ".parquet"]
    return sql.query_row(
        draft.con,
        """
        WITH settled AS (
            SELECT alert_id, bool_or(arm = 'treated') AS is_sent, max(delivered_at) AS at FROM ledger GROUP BY alert_id
        )
        SELECT count(*) FILTER (is_sent) AS sent, count(*) FILTER (NOT is_sent) AS refused,
            count(*) FILTER (is_sent IS NULL) AS waiting, max(settled.at) AS last,
            count(*) FILTER (alert_id NOT IN (SELECT alert_id FROM alerts)) AS outdated,
            count(expires_on) FILTER (is_sent IS NULL) AS dated, min(expires_on) FILTER (is_sent IS NULL) AS expiry
        FROM outbox LEFT JOIN settled USING (alert_id)
        """,
        ledger=rows_of(reader, files),
        outbox=reader.table("outbox"),
        alerts=reader.table("alerts"),
    )


def delivery_state(draft: Draft) -> str:
    state = _handed_over(draft)
    if state["last"] is None:
        return "None had been sent when this page was made." if state["waiting"] else ""
    rest = f"; {state['waiting']:,} had not been when this page was made" if state["waiting"] else ""
    return f"{counted(state['sent'], 'was', 'were')} delivered by {day(state['last'])}{rest}."


def _brake(draft: Draft, labels: Labels) -> list[str]:
    found, acceptance = surges(draft.workspace, draft.month), draft.workspace.standing.decisions.acceptance(draft.month)
    if found and acceptance and not brake.unaccepted(found, acceptance.figures):
        return [f"The month tripped the brake, and was accepted on {day(acceptance.decided_at)}: {acceptance.reason}"]
    said = [
        f"{'A warning' if s.name == brake.ANY_WARNING else f'“{labels.rule(s.name)}”'} applies to {s.share:.0%} of "
        f"customers, {s.limit}."
        for s in found[: summary.CHANGES_SHOWN]
    ]
    return [f"The brake is on: nothing can be sent until someone accepts this month. {' '.join(said)}"] if found else []


def needs_attention(draft: Draft, labels: Labels, effects: summary.Rows, feedback: summary.Rows) -> list[str]:
    state, lines = _handed_over(draft), _brake(draft, labels)
    if state["outdated"]:
        lines.append(
            f"The month was restated, and {counted(state['outdated'], 'message')} that went out no longer would."
        )
    if state["refused"]:
        lines.append(f"The receiver refused {counted(state['refused'], 'message')}.")
    if state["dated"]:
        lines.append(
            f"{counted(state['dated'], 'message')} will expire if not sent, the first after {day(state['expiry'])}."
        )
    withheld = draft.workspace.standing.decisions.withheld(draft.month)
    # The reason for withholding from one customer is about that customer.
    lines += [f"“{labels.rule(d.rule)}” is withheld: {d.reason}" for d in withheld if d.rule and not d.customer_id]
    if personal := len({decision.customer_id for decision in withheld} - {None}):
        lines.append(f"Messages are withheld from {counted(personal, 'customer')}.")
    lines += [f"“{row['title']}” seems to work the wrong way." for row in effects if row["helps"].startswith("Works")]
    lines += [
        f"{row['not_right']:.0%} of those who got “{row['title']}” said that it was not right."
        for row in feedback
        if row["not_right"] >= max(DISPUTED_SHARE, DISPUTED_COUNT / row["sent"])
    ]
    reasons = draft.facts_of("rejected_rows")["reasons"]
    if bad := sum(count for reason, count in reasons.items() if reason not in HARMLESS):
        lines.append(f"{counted(bad, 'row')} couldn't be read, and {'is' if bad == 1 else 'are'} left out.")
    if (coverage := draft.facts_of("enriched_transactions")["coverage"]) is not None and coverage < LOW_COVERAGE:
        lines.append(f"Only {coverage:.0%} of payments have a category, so the rules about categories miss much.")
    if draft.month in draft.config.feed.accept:
        lines.append("The configuration accepts this month's files, so the checks on the feed were waived.")
    made = [entry for (asset, month), entry in draft.entries.items() if month == draft.month and asset != "outbox"]
    return lines + [warning for entry in made for warning in entry.facts["warnings"]]


def changes(draft: Draft, labels: Labels) -> list[str]:
    now, before = draft.facts_of("alerts"), draft.facts_of("alerts", back=1)
    if not before:
        return ["This is the first month, so there is nothing to compare it with."]
    sent, was = (sum(draft.facts_of("outbox", back)["by_rule"].values()) for back in (0, 1))
    last = shift(draft.month, -1)
    is_live = bool(draft.workspace.ledger.between(last, last))
    lines = [
        f"{counted(sent, 'message')}, against {was:,} in {last:%B}{'' if is_live else ', which was never delivered'}. "
        f"A warning applies to {now['warned_share']:.1%} of customers, against {before['warned_share']:.1%}.",
        *summary.rule_changes(now["by_rule"], before["by_rule"], labels),
    ]
    if not is_live and now["selected_if_paced"] < sent:
        lines.append(
            f"Had every earlier month been delivered, repeats would be held back, leaving {now['selected_if_paced']:,}."
        )
    if (space := draft.facts_of("feature_space"))["step"] != Step.ASSIGN:
        lines.append(f"The peer groups were drawn anew: {space['reason']}.")
    return lines


def soundness(draft: Draft) -> list[str]:
    volume, reasons = draft.facts_of("transactions")["volume"], draft.facts_of("rejected_rows")["reasons"]
    lines = [f"{counted(volume['rows'], 'transaction')} were accepted. Rows and money add up to the sources'."]
    if draft.month not in draft.config.feed.accept:
        lines.append("There is no sign of a truncated file, a repeated export or reversed signs.")
    if set_aside := sum(count for reason, count in reasons.items() if reason in HARMLESS):
        lines.append(
            f"Set aside as repeated, pending, filtered out or outside the calendar: {counted(set_aside, 'row')}."
        )
    return lines
