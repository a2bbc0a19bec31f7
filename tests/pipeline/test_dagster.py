import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
from filelock import FileLock

from benchmarks.projects import BANK
from benchmarks.projects import materialize as bring_up_to_date
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.assets import monthly_assets
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.config import load_project
from nudge_dagster.factory import build_definitions
from tests.pipeline.projects import (
    configure,
    connect,
    contents,
    copy_sources,
    make_all,
    months_of,
    nudge,
    rows,
    stored_files,
)

GROUPS = {
    "ingest": "transactions rejected_rows customers",
    "enrichment": "enriched_transactions",
    "features": "monthly_ledger features series rfm fingerprints recurring_payments income_streams",
    "segmentation": "feature_space algorithm_comparison segments segment_profiles rfm_segments lifestyle_segments "
    "segment_transitions " + " ".join(f"labels_{name}" for name in ALGORITHMS),
    "anomalies": "anomaly_scores outliers transaction_anomalies",
    "cashflow": "balances upcoming_payments cash_forecast",
    "alerts": "alerts outbox",
    "reporting": "report nudge_effect",
}


def test_the_default_graph_merges_into_another_project_under_a_prefix(tmp_path):
    (tmp_path / "nudge.toml").write_text('start_month = "2025-01"\nend_month = "2025-03"\n[transactions]\npath = "x"')
    theirs = dg.Definitions(assets=[dg.asset(name="transactions")(lambda: None)])
    merged = dg.Definitions.merge(theirs, build_definitions(tmp_path / "nudge.toml", key_prefix="nudge"))
    dg.Definitions.validate_loadable(merged)
    ours = [spec for spec in merged.resolve_all_asset_specs() if spec.key.path[0] == "nudge"]
    assert {(s.group_name, s.key.path[1]) for s in ours} == {
        (g, n) for g, names in GROUPS.items() for n in names.split()
    }
    assert all(spec.description for spec in ours)
    assert ours[0].partitions_def.get_partition_keys() == ["2025-01-01", "2025-02-01", "2025-03-01"]


def test_the_checkouts_workspace_loads(reference):
    root = Path(__file__).parents[2]
    command = [Path(sys.executable).with_name("dagster"), "definitions", "validate", "-w", "workspace.yaml"]
    subprocess.run(command, cwd=root, env={**os.environ, "NUDGE_CONFIG": str(reference / "nudge.toml")}, check=True)
    for name in ("workspace.yaml", "dagster.yaml"):
        assert (root / name).read_text() == (root / "nudge_dagster" / "templates" / name).read_text()


def test_cli_runs_show_in_dagster_with_each_months_metadata_and_no_customer(reference):
    with dg.DagsterInstance.from_config(str(reference / ".dagster")) as instance:
        runs = instance.get_runs()[::-1]
        events = [
            record.dagster_event for run in runs for record in instance.all_logs(run.run_id) if record.dagster_event
        ]
    made = [event.materialization for event in events if event.event_type_value == "ASSET_MATERIALIZATION"]
    counts = [m.metadata["dagster/row_count"].value for m in made if m.asset_key.path == ["alerts"]]
    assert counts == [n for (n,) in rows(reference, "SELECT count(*) FROM alerts GROUP BY month ORDER BY month")]
    assert all("dagster/column_schema" in m.metadata for m in made if m.asset_key.path != ["report"])
    plotted = {m.asset_key.path[0] for m in made if any(key.startswith("plot/") for key in m.metadata)}
    assert plotted >= {"transactions", "series", "labels_kmeans", "segment_profiles", "anomaly_scores", "alerts"}
    checks = [event.event_specific_data for event in events if event.event_type_value == "ASSET_CHECK_EVALUATION"]
    assert {check.check_name for check in checks if check.passed} >= {
        "rows_reconcile",
        "keys_are_unique",
        "scores_are_numbers",
    }
    assert [run.tags["dagster/partition"][5:7] for run in runs] == ["01", "02", "03", "04", "05"]
    assert all(m.tags["dagster/code_version"] and m.tags["dagster/data_version"] for m in made)
    assert {(c.partition[5:7], c.blocking) for c in checks if c.check_name == "feed_is_whole"} == {
        (f"0{m}", True) for m in range(1, 6)
    }
    assert "'00000017'" not in repr(events)


def test_every_column_is_commented(reference):
    with connect(reference) as con:
        bare = con.sql(
            "SELECT table_name, column_name FROM duckdb_columns() "
            "WHERE database_name = 'w' AND coalesce(comment, '') = ''"
        )
        assert bare.fetchall() == []


def materialize(folder, month, *names, **options):
    assets = build_definitions(folder).assets
    return dg.materialize(assets, partition_key=month, selection=list(names) or None, raise_on_error=False, **options)


def test_a_month_makes_the_earlier_ones_that_it_lacks_and_names_its_own_missing_inputs(reference, tmp_path):
    fresh, instance = copy_sources(reference, tmp_path / "fresh"), dg.DagsterInstance.ephemeral()
    (failure,) = materialize(fresh, "2025-03-01", "transactions").get_step_failure_events()
    assert (
        "needs rejected_rows, transactions, missing or out of date for 2025-01 to 2025-03"
        in failure.event_specific_data.error.message
    )
    assert materialize(fresh, "2025-04-01", "rejected_rows", "transactions", instance=instance).success
    assert contents(fresh)["transactions"] == contents(reference, "month < '2025-05-01'")["transactions"]
    assert len(instance.get_materialized_partitions(dg.AssetKey("transactions"))) == 4


def test_lineage_is_what_the_assets_read_and_stays_in_the_month(reference):
    specs = {spec.key.path[0]: spec for spec in build_definitions(reference).resolve_all_asset_specs()}
    for asset in monthly_assets(load_project(reference).config):
        read = {need.asset for need in asset.needs} - {asset.name}
        assert {(dep.asset_key.path[0], dep.partition_mapping) for dep in specs[asset.name].deps} == {
            (n, None) for n in read
        }
    assert "`series` (2)" in specs["features"].description


def test_a_failing_algorithm_that_alerts_do_not_use_holds_back_only_its_own(project, monkeypatch):
    def costs(*_):
        raise FloatingPointError("planted")

    monkeypatch.setitem(ALGORITHMS, "dbscan", replace(ALGORITHMS["dbscan"], costs=costs))
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    assert "labels_dbscan failed for 2025-05" in nudge(project, "run", succeeds=False)
    assert (months_of(project, "outbox")[-1], months_of(project, "labels_dbscan")[-1]) == (5, 4)


def requested(tick):
    return [int(request.partition_key[5:7]) for request in tick.run_requests]


@pytest.mark.parametrize(("now", "months"), [(5, [3, 4]), (9, [3, 4, 5])])
def test_the_schedule_catches_up_missed_months_that_have_ended(project, now, months):
    for month in ("03", "04", "05"):
        shutil.rmtree(project / "warehouse" / "months" / f"2025-{month}")
    definitions = build_definitions(project)
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime(2025, now, 1, 6, tzinfo=UTC), repository_def=definitions.get_repository_def()
    )
    assert requested(definitions.resolve_schedule_def("monthly_schedule").evaluate_tick(context)) == months


def test_the_sensor_asks_for_what_is_affected_until_it_is_made_and_takes_no_lock(project):
    definitions = build_definitions(project)

    def tick(cursor=None):
        context = dg.build_sensor_context(cursor=cursor, definitions=definitions)
        with FileLock(project / "warehouse" / "writer.lock"):
            return definitions.resolve_sensor_def("source_files_sensor").evaluate_tick(context)

    march = project / "transactions" / "2025-03.parquet"
    quiet = tick()
    assert (requested(quiet), tick(quiet.cursor).skip_message) == ([], "No file has changed.")
    pd.read_parquet(march).iloc[1:].to_parquet(march)
    changed = tick(quiet.cursor)
    assert (requested(changed), changed.cursor) == ([3, 4, 5], quiet.cursor)
    assert dg.AssetKey("rejected_rows") not in changed.run_requests[-1].asset_selection
    march.write_bytes(march.read_bytes()[:-50])
    assert requested(tick(quiet.cursor)) == [3]


def test_a_change_of_configuration_remakes_only_what_it_bears_on(project):
    labels = sorted((project / "warehouse" / "months").glob("*/labels_*"))
    configure(project, "[segmentation]", '[segmentation]\npeer_groups = "auto"\nsearch_in = ["2025-05"]')
    configure(project, '"BRL"', '"EUR"')
    make_all(project)
    assert {path.parent.name for path in labels if not path.exists()} == {"2025-05"}
    assert rows(project, "SELECT bool_or(message LIKE '%€%'), bool_or(message LIKE '%R$%') FROM alerts") == [
        (True, False)
    ]


def test_drift_refits_the_models_and_fails_its_check_but_a_season_does_not(tmp_path):
    write_bank(tmp_path, BankPlan(customers=300, months=14, transactions_per_month=4))
    last = tmp_path / "transactions" / "2026-02.parquet"
    pd.read_parquet(last).assign(amount=lambda rows: 12 * rows.amount).to_parquet(last)
    (tmp_path / "nudge.toml").write_text(BANK)
    bring_up_to_date(tmp_path, ["feature_space"])
    ticks = [materialize(tmp_path, month, "feature_space") for month in ("2026-01-01", "2026-02-01")]
    steps = [tick.get_asset_materialization_events()[0].materialization.metadata["step"].value for tick in ticks]
    assert steps == ["assign", "refit"]
    assert [check.passed for tick in ticks for check in tick.get_asset_check_evaluations()] == [True, False]


def test_checks_alone_judge_the_stored_month_and_write_nothing(project):
    before, selection = stored_files(project), dg.AssetSelection.checks_for_assets("transactions", "anomaly_scores")
    job = dg.Definitions(build_definitions(project).assets, jobs=[dg.define_asset_job("checks", selection)])
    result = job.resolve_job_def("checks").execute_in_process(tags={"dagster/partition": "2025-04-01"})
    assert [(check.passed, check.partition) for check in result.get_asset_check_evaluations()] == [
        (True, "2025-04-01")
    ] * 4
    assert (result.get_asset_materialization_events(), stored_files(project)) == ([], before)
