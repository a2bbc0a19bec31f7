"""The six promises of docs/architecture.md, on real Dagster and DuckDB."""

import shutil
from decimal import Decimal

import numpy as np
import pandas as pd

from nudge_dagster.storage.warehouse import Warehouse
from tests.pipeline.projects import configure, contents, copy_sources, make_all, months_of, nudge, rows, stored_files


def test_a_month_ignores_later_months_row_order_shards_and_the_way_it_is_reached(reference, tmp_path):
    folder = copy_sources(reference, tmp_path / "again")
    files = sorted((folder / "transactions").iterdir())
    for path in files:
        pd.read_parquet(path).sample(frac=1, random_state=1).to_parquet(tmp_path / path.name)
        path.unlink()
    for step, path in enumerate(files[:4]):
        shutil.move(tmp_path / path.name, path)
        if step == 2:
            configure(folder, "[scale]", "[scale]\nshards = 2")
        make_all(folder)
    expected = contents(reference, "month < '2025-05-01'")
    assert expected["alerts"][0] > 100
    assert contents(folder) == expected


def test_a_rerun_is_the_same_and_an_undated_customers_file_restates_nothing(reference, project):
    pd.read_parquet(project / "customers.parquet").assign(income=1.0).to_parquet(project / "customers.parquet")
    assert "up to date" in nudge(project, "run")
    nudge(project, "run", "--month", "2025-05")
    assert contents(project) == contents(reference)


def test_a_routine_month_reads_no_earlier_source_files_and_fits_nothing(reference, project):
    for path in sorted((project / "transactions").iterdir())[:4]:
        path.unlink()
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    assert "Made 2025-05 in" in nudge(project, "run")
    assert contents(project) == contents(reference)
    warehouse = Warehouse(project / "warehouse")
    steps = [warehouse.entries(month)["labels_kmeans"].facts["step"] for month in warehouse.months()]
    assert steps == ["refit", "refit", "search", "assign", "assign"]
    for path in stored_files(project, "2025-05/*.npz"):
        with np.load(path, allow_pickle=False) as model:
            assert dict(model)["format_version"] == 2


def test_late_rows_restate_only_their_month_and_after_and_all_are_accounted_for(project):
    before = stored_files(project)
    known = pd.read_parquet(project / "transactions" / "2025-04.parquet").query("amount < 0").iloc[0]
    (project / "transactions" / "late.csv").write_text(
        "transaction_id,customer_id,timestamp,amount\n"
        "n1,007,2025-04-20,-10.01\n"
        f"{known.transaction_id},{known.customer_id},{known.timestamp:%Y-%m-%d},-1.00\n"
        "n2,007,2025-04-20,ten\n"
        "n3,007,someday,-2.00\n"
        "n4,,2025-04-21,-3.00\n"
        "n5,007,2025-04-21\n"
    )
    assert "Made 2025-04 to 2025-05" in nudge(project, "run")
    replaced = {(path.parent.name, path.name.split("-")[0]) for path in before - stored_files(project)}
    assert {month for month, _ in replaced} == {"2025-04", "2025-05"}
    assert rows(project, "SELECT month(month), source_file, source_row, reason FROM rejected_rows ORDER BY 3") == [
        (4, "transactions/late.csv", row, reason)
        for row, reason in enumerate(
            ["repeated_id", "bad_amount", "bad_timestamp", "missing_customer_id", "malformed_row"], 3
        )
    ]
    assert rows(project, "SELECT amount FROM transactions WHERE customer_id = '007'") == [(Decimal("-10.01"),)]
    # Joined in April: the months before are missing, and May, without a transaction, is zero.
    shown = rows(
        project, "SELECT months_observed, expenses_mean FROM features WHERE customer_id = '007' ORDER BY month"
    )
    assert shown == [(1, 10.01), (2, 5.005)]


def test_a_bad_month_keeps_its_earlier_version_and_the_months_before_it_go_on(reference, project):
    may = project / "transactions" / "2025-05.parquet"
    pd.read_parquet(may).head(200).to_parquet(may)
    shutil.rmtree(project / "warehouse" / "months" / "2025-04")
    said = nudge(project, "run", succeeds=False)
    assert "2025-05 is stopped" in said
    assert 'accept = ["2025-05"]' in said
    assert "Traceback" not in said
    assert months_of(project, "alerts") == [1, 2, 3, 4, 5]
    assert contents(project) == contents(reference)
    assert "out of date" in nudge(project, "deliver", succeeds=False)

    configure(project, "[scale]", '[feed]\naccept = ["2025-05"]\n[scale]')
    assert "2025-05: 200 transactions" in nudge(project, "run")


def test_shards_and_months_without_any_purchase(tmp_path):
    (tmp_path / "t.csv").write_text("customer_id,timestamp,amount\na,2025-01-03,100\nb,2025-01-03,-5\na,2025-02-03,9\n")
    (tmp_path / "nudge.toml").write_text(
        'start_month = "2025-01"\ntransactions.path = "t.csv"\nsegmentation.algorithms = ["kmeans"]\nscale.shards = 3'
    )
    make_all(tmp_path)
    assert rows(tmp_path, "SELECT month(month), customer_id, value, purchases FROM habits ORDER BY 1") == [
        (month, "b", "unclassified", 1) for month in (1, 2)
    ]
