"""The measured effect of what was sent, and the month's report."""

from datetime import date
from pathlib import Path

import pandas as pd

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.reporting import effect, plots
from nudge_core.reporting.feedback import count_feedback
from nudge_dagster.config import Config
from nudge_dagster.delivery.ledger import rows_of
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.reporting.report import month_report
from nudge_dagster.sources.feedback import read_feedback

EFFECT_MONTHS = effect.LOOK_BACK_MONTHS + effect.FOLLOW_UP_MONTHS
REPORTED = (
    *("rejected_rows", "transactions", "series", "rfm", "feature_space", "algorithm_comparison", "segments"),
    *("segment_transitions", "anomaly_scores", "transaction_anomalies", "nudge_effect", "enriched_transactions"),
    *("balances", "cash_forecast"),
)
# Last month's segments have names too.
REPORTED_TWICE = ("segment_profiles", "rfm_segments", "lifestyle_segments")


def _nudge_effect(draft: Draft) -> Facts:
    month, taxonomy = draft.month, draft.config.taxonomy
    files = draft.workspace.ledger.files(before=month)
    measurable = f"rule NOT IN {sql.literals(effect.forecast_rules(draft.workspace.project.rules))}"

    def tally(shard: Reader) -> pd.DataFrame:
        series = shard.window("series", EFFECT_MONTHS if files else 1)
        return effect.tally(
            shard.con, effect.outcomes(shard.con, rows_of(shard, files).filter(measurable), series, month, taxonomy)
        )

    tallies = pd.concat(draft.each_shard(tally))
    effects = effect.estimate_effects(tallies)
    answered = rows_of(draft.everyone, _answerable(draft.workspace, month))
    feedback = count_feedback(draft.con, answered, draft.workspace.standing.feedback)
    draft.save(nudge_effect=effects, wording_effect=effect.compare_wordings(tallies), alert_feedback=feedback)
    measured = effects[effects.verdict != "too_few"]
    if len(measured):
        draft.save_plot("effects", lambda: plots.effects(measured))
    facts: Facts = {"rules_with_enough_customers": len(measured)}
    return facts if files else {**facts, "skipped": "nothing was delivered for an earlier month"}


def _answerable(workspace: Workspace, month: date) -> list[Path]:
    """The ledger's files of the year in which feedback is counted."""
    first = shift(month, 1 - effect.LOOK_BACK_MONTHS)
    return workspace.ledger.between(first, month) if workspace.config.alerts.feedback else []


def _deliveries(workspace: Workspace, month: date) -> object:
    files = [*workspace.ledger.files(before=month), *_answerable(workspace, month)]
    return [path.name for path in files], workspace.standing.feedback_digest(month)


def _report(draft: Draft) -> Facts:
    page = month_report(draft).encode()
    draft.save_file("report", ".html", lambda path: path.write_bytes(page))
    return {"kilobytes": round(len(page) / 1000)}


def _report_settings(workspace: Workspace, month: date) -> object:
    """The page says what has been delivered."""
    return workspace.config.report, [path.name for path in workspace.ledger.between(month, month)]


def assets(config: Config) -> list[MonthlyAsset]:
    spare = ["outliers", *(f"labels_{name}" for name in config.segmentation.algorithms)]
    return [
        MonthlyAsset(
            "nudge_effect",
            "reporting",
            "For each rule, how those who got the message changed afterwards, against those who were held out.",
            _nudge_effect,
            [Need("series", EFFECT_MONTHS)],
            _deliveries,
            logic=[read_feedback],
        ),
        MonthlyAsset(
            "report",
            "reporting",
            "One self-contained HTML page of who gets which message, whether they work, and the segments.",
            _report,
            [
                *map(Need, REPORTED),
                *(Need(asset, optional=True) for asset in spare),
                Need("alerts", max(config.window_months, 2)),
                Need("outbox", max(config.window_months, 2)),
                *(Need(asset, 2) for asset in REPORTED_TWICE),
            ],
            _report_settings,
        ),
    ]
