"""Gathering what the month's report and a customer's page show."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies.peers import budget_variables
from nudge_core.features.series import build_panel
from nudge_core.ingest.feed import HARMLESS
from nudge_core.months import label, month_range, shift
from nudge_core.numeric import arrays
from nudge_core.reporting import plots, summary
from nudge_core.reporting.html import render
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.schedule import Step
from nudge_dagster.config import Config
from nudge_dagster.pipeline.draft import PLOT, Draft
from nudge_dagster.pipeline.reader import Reader

SMALL_TABLES = {
    "alert_audit": "attribute, band",
    "nudge_effect": "rule",
    "segment_profiles": "customers DESC, segment",
    "rfm_profiles": "monetary DESC, segment",
    "lifestyle_profiles": "customers DESC, segment",
    "algorithm_comparison": "silhouette_common DESC, algorithm",
}
QUERIED = ("alerts", "segment_profiles", "transaction_anomalies", "rejected_rows")
MAX_TABLE_ROWS = 40
PEERS_DRAWN = 2_000


def _tiles(draft: Draft) -> summary.Rows:
    tiles = {
        "Alerts selected": ("outbox", lambda facts: sum(facts["by_rule"].values()), "n"),
        "Customers warned": ("alerts", lambda facts: facts["warned_share"], "pct1"),
        f"At stake a month{f', {c}' if (c := draft.config.alerts.currency) else ''}": (
            "outbox",
            lambda facts: facts["money_at_stake"],
            "n",
        ),
        "Active customers": ("transactions", lambda facts: facts["volume"]["customers"], "n"),
    }
    return [
        {"title": title, "kind": kind, "now": read(draft.facts_of(asset)), "before": read(was) if was else None}
        for title, (asset, read, kind) in tiles.items()
        for was in [draft.facts_of(asset, back=1)]
    ]


def _changes(draft: Draft) -> list[str]:
    before, space = draft.facts_of("alerts", back=1), draft.facts_of("feature_space")
    if not before:
        return ["This is the first month, so there is nothing to compare it with."]
    done = {Step.ASSIGN: "were not refitted", Step.REFIT: "were refitted", Step.SEARCH: "were searched for anew"}
    kept = draft.facts_of("segments")["kept_their_segment"]
    return [
        *summary.rule_changes(draft.facts_of("alerts")["by_rule"], before["by_rule"]),
        f"The models {done[space['step']]}: {space['reason']}.",
        *([] if kept is None else [f"{kept:.1%} of customers kept their peer group."]),
    ]


def _soundness(draft: Draft) -> dict[str, list[str]]:
    ingested, reasons = draft.facts_of("transactions"), draft.facts_of("rejected_rows")["reasons"]
    bad = sum(count for reason, count in reasons.items() if reason not in HARMLESS)
    doubts = [f"{bad:,} rows couldn't be read, and are left out."] if bad else []
    doubts += ingested["warnings"]
    lines = [f"{ingested['volume']['rows']:,} transactions were accepted; rows and money add up to the sources'."]
    if draft.month in draft.config.feed.accept:
        doubts.append("The configuration accepts this month, so the checks on the feed were waived.")
    else:
        lines.append("No sign of a truncated file, a repeated export, a missing feed or reversed signs.")
    if set_aside := sum(reasons.values()) - bad:
        lines.append(f"{set_aside:,} rows were set aside as repeats, filtered out or outside the calendar.")
    return {"doubts": doubts, "soundness": lines}


def month_report(draft: Draft) -> str:
    reader, config = draft.everyone, draft.config
    now = {asset: entry for (asset, month), entry in draft.entries.items() if month == draft.month}
    facts = {asset: entry.facts for asset, entry in now.items()}
    drawn = {
        file.part.removesuffix(PLOT): draft.workspace.warehouse.path(draft.month, file).read_text("utf-8")
        for entry in now.values()
        for file in entry.files
        if file.part.endswith(PLOT)
    }

    def why_not(algorithm: str) -> str:
        if algorithm not in config.segmentation.algorithms:
            return f"{algorithm} is not among segmentation.algorithms."
        made = facts.get(f"labels_{algorithm}")
        return f"Nothing to draw ({made['reason']})." if made else f"labels_{algorithm} is missing for this month."

    tallies = draft.each_shard(
        lambda s: summary.segment_tally(s.con, *map(s.table, ("alerts", "segments", "situation")))
    )
    history = {month: draft.entries["alerts", month].facts for month in draft.window()}
    return render(
        "report.html",
        month=f"{draft.month:%B %Y}",
        facts=facts,
        plots=drawn,
        tiles=_tiles(draft),
        changes=_changes(draft),
        funnel=summary.funnel(facts["alerts"]["by_status"]),
        by_month=[
            {
                "month": label(month),
                "warned": alerts["warned_share"],
                "fired": sum(alerts["by_status"].values()),
                "selected": alerts["by_status"].get("selected", 0),
            }
            for month, alerts in history.items()
        ],
        outliers=[{"type": kind, "customers": n} for kind, n in facts["outliers"].get("types", {}).items()]
        if "outliers" in facts
        else [],
        fitted=[name for name in ALGORITHMS if f"labels_{name}" in facts],
        why_not={name: why_not(name) for name in ALGORITHMS},
        show_ids=config.report.show_customer_ids,
        tables={
            table: reader.table(table).order(order).limit(MAX_TABLE_ROWS).to_arrow_table().to_pylist()
            for table, order in SMALL_TABLES.items()
        },
        **_soundness(draft),
        **summary.report_tables(
            draft.con, segment_tally=pa.concat_tables(tallies), **{table: reader.table(table) for table in QUERIED}
        ),
    )


def customer_page(
    reader: Reader,
    config: Config,
    customer: str,
    segments: dict[str, str],
    alerts: pd.DataFrame,
    verdicts: dict[str, str],
) -> str:
    months = month_range(max(config.start_month, shift(reader.month, 1 - config.window_months)), reader.month)
    who = sql.literal(customer)
    group = sql.query(
        reader.con,
        f"""SELECT customers.* FROM customers JOIN segments USING (customer_id)
            WHERE segment = (SELECT segment FROM segments WHERE customer_id = {who})
            ORDER BY customer_id <> {who}, md5(customer_id) LIMIT {PEERS_DRAWN}""",
        customers=reader.table("customers"),
        segments=reader.table("segments"),
    )
    panel = build_panel(
        reader.con, reader.window("series", len(months)), group, months, budget_variables(config.taxonomy)
    )
    row = int(np.flatnonzero(panel.customers.customer_id == customer)[0])
    shown = {v.removesuffix("_spent"): panel[v] for v in panel.variables if np.nan_to_num(panel[v][row]).any()}
    shown = shown or {"expenses": panel["expenses"]}
    quartiles: dict[str, Any] = {
        v: [arrays.quantile(x, q, axis=0) for q in (0.25, 0.5, 0.75)] for v, x in shown.items()
    }
    return render(
        "customer.html",
        customer=customer,
        month=f"{reader.month:%B %Y}",
        segments=segments,
        alerts=alerts.sort_values("rank").to_dict("records"),
        svg=plots.customer_against_peers(months, {v: values[row] for v, values in shown.items()}, quartiles),
        peers=len(group),
        verdicts=[{"rule": rule, "verdict": verdict} for rule, verdict in verdicts.items()],
    )
