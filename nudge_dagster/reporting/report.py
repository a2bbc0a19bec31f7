"""Gathering what the month's report shows."""

from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.months import label, shift
from nudge_core.reporting import segment_words, summary
from nudge_core.reporting.effect import MIN_PER_ARM
from nudge_core.reporting.html import render
from nudge_core.reporting.labels import SOURCE_LABELS, Labels, heading
from nudge_core.reporting.summary import Rows
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_dagster.pipeline.draft import PLOT, Draft
from nudge_dagster.reporting import attention

ROWS_SHOWN = 12
MAX_TABLE_ROWS = 200
SEGMENTATIONS = {"peer": "segment_profiles", "rfm": "rfm_profiles", "lifestyle": "lifestyle_profiles"}


def _rows(draft: Draft, table: str, order: str, limit: int = MAX_TABLE_ROWS) -> Rows:
    return draft.everyone.table(table).order(order).limit(limit).to_arrow_table().to_pylist()


def _messages(draft: Draft, labels: Labels) -> dict[str, Any]:
    reader, rules = draft.everyone, {rule.id: rule for rule in draft.workspace.project.rules}
    fired, sent = (draft.facts_of(asset)["by_rule"] for asset in ("alerts", "outbox"))
    before = draft.facts_of("outbox", back=1).get("by_rule")
    examples = summary.samples(
        draft.con, reader.table("alerts"), reader.table("outbox"), draft.config.report.show_customer_ids
    )
    stakes = reader.table("outbox").filter("kind IN ('warning', 'fact')").aggregate("rule, sum(money_at_stake)")
    stake = dict(stakes.fetchall())
    by_rule = [
        {
            "rule": rule,
            "title": labels.rule(rule),
            "kind": rules[rule].kind if rule in rules else "retired",
            "fired": fired.get(rule, 0),
            "people": sent[rule],
            "change": None if before is None else sent[rule] - before.get(rule, 0),
            "stake": stake.get(rule),
            "samples": examples.get(rule, []),
        }
        for rule in sorted(sent, key=lambda rule: (-sent[rule], -fired.get(rule, 0), rule))
    ]
    delivered = {path.name[:7] for path in draft.workspace.ledger.files()}
    by_month = [
        {
            "month": f"{month:%b %Y}",
            "link": None if month == draft.month else f"{label(month)}.html",
            "warned": draft.entries["alerts", month].facts["warned_share"],
            "messages": sum(draft.entries["outbox", month].facts["by_rule"].values()),
            "delivered": "Yes" if label(month) in delivered else "No",
        }
        for month in reversed(draft.window())
    ]
    return {
        "by_rule": by_rule,
        "by_month": by_month,
        "funnel": summary.funnel(draft.facts_of("alerts")["by_status"], sum(sent.values())),
        "audit": _rows(draft, "alert_audit", "attribute, band"),
    }


def _effects(draft: Draft, labels: Labels) -> dict[str, Any]:
    rules = {rule.id: rule for rule in draft.workspace.project.rules}
    effects, wordings = (
        summary.judge_effects(_rows(draft, table, "treated DESC, rule"), rules, labels)
        for table in ("nudge_effect", "wording_effect")
    )
    feedback = _rows(draft, "alert_feedback", "rule, wording")
    better = {"Helps": "Better than the standard", "Works the wrong way": "Worse than the standard"}
    return {
        "effects": effects,
        "wordings": [{**row, "helps": better.get(row["helps"], row["helps"])} for row in wordings],
        "feedback": summary.feedback_rates(feedback, labels),
        "works": summary.whether_it_works(effects, feedback),
    }


def _segments(draft: Draft, labels: Labels) -> dict[str, Any]:
    reader, tables = draft.everyone, ("alerts", "outbox", "segments", "situation")
    tallies = pa.concat_tables(draft.each_shard(lambda s: summary.audience(s.con, *map(s.table, tables))))
    groups = sql.query(
        draft.con,
        f"""SELECT profiles.*, customers / sum(customers) OVER () AS share, warned, written_to
            FROM profiles LEFT JOIN (
                SELECT segment, sum(warned) / sum(active) AS warned, sum(written_to) / sum(active) AS written_to
                FROM tallies GROUP BY segment
            ) USING (segment) ORDER BY customers DESC, segment LIMIT {MAX_TABLE_ROWS}""",
        profiles=reader.table("segment_profiles"),
        tallies=tallies,
    ).to_pylist()

    def names(table: str, back: int) -> dict[int, str]:
        return dict(reader.table(table, back).project("segment, name").fetchall()) if reader.has(table, back) else {}

    matrix = reader.table("transition_matrix").order("ALL").to_arrow_table().to_pylist()
    flows = {kind: [row for row in matrix if row["segmentation"] == kind] for kind in SEGMENTATIONS}
    used = draft.facts_of("segments")["algorithm"]
    return {
        "groups": [{**row, "portrait": segment_words.portrait(row, draft.config.taxonomy, labels)} for row in groups],
        "rfm": _rows(draft, "rfm_profiles", "monetary DESC, segment"),
        "lifestyles": _rows(draft, "lifestyle_profiles", "customers DESC, segment"),
        "moves": {k: segment_words.moves(flows[k], names(t, 1), names(t, 0)) for k, t in SEGMENTATIONS.items()},
        "movement": segment_words.movement(flows["peer"]),
        "best": segment_words.best_algorithm(reader.frame("algorithm_comparison"), used),
        "algorithms": [
            {**row, "verdict": segment_words.VERDICTS[row["verdict"]]}
            for row in _rows(draft, "algorithm_comparison", "excess_found DESC, silhouette_common DESC, algorithm")
        ],
    }


def _data(draft: Draft) -> dict[str, Any]:
    reader = draft.everyone
    coverage = _rows(draft, "category_coverage", "transactions DESC, source")
    total = sum(row["transactions"] for row in coverage)
    rejected = reader.table("rejected_rows").aggregate("source_file, reason, count(*) AS rows, min(source_row) AS row")
    return {
        "coverage": [
            {
                **row,
                "how": SOURCE_LABELS.get(row["source"], heading(row["source"])),
                "share": row["transactions"] / total,
            }
            for row in coverage
        ],
        "unclassified": _rows(draft, "unclassified_merchants", "amount DESC, merchant", ROWS_SHOWN),
        "rejected": rejected.order("rows DESC, source_file, reason").limit(ROWS_SHOWN).to_arrow_table().to_pylist(),
        "queue": _rows(draft, "transaction_anomalies", "rank", ROWS_SHOWN),
        "outliers": [{"type": kind, "customers": n} for kind, n in draft.facts_of("outliers").get("types", {}).items()],
        "soundness": attention.soundness(draft),
    }


def month_report(draft: Draft) -> str:
    config, month = draft.config, draft.month
    labels = Labels(draft.workspace.project.rules, config.alerts.currency, month)
    now = {asset: entry for (asset, made), entry in draft.entries.items() if made == month}
    effects = _effects(draft, labels)
    return render(
        "report.html",
        labels,
        month=month,
        previous=shift(month, -1) if month > config.start_month else None,
        facts={asset: entry.facts for asset, entry in now.items()},
        plots={
            file.part.removesuffix(PLOT): draft.workspace.warehouse.path(month, file).read_text("utf-8")
            for entry in now.values()
            for file in entry.files
            if file.part.endswith(PLOT)
        },
        delivery=attention.delivery_state(draft),
        attention=attention.needs_attention(draft, labels, effects["effects"], effects["feedback"]),
        changes=attention.changes(draft, labels),
        not_run=[name for name in ALGORITHMS if name not in config.segmentation.algorithms],
        currency=config.alerts.currency,
        min_per_arm=MIN_PER_ARM,
        show_ids=config.report.show_customer_ids,
        has_feedback=bool(config.alerts.feedback),
        **_messages(draft, labels),
        **effects,
        **_segments(draft, labels),
        **_data(draft),
    )
