"""A user's own project around nudge's assets."""

import os
import shutil
from pathlib import Path

import dagster as dg
import pandas as pd

from nudge_dagster.factory import build_definitions
from tests.pipeline.projects import rows

MONTHS = dg.MonthlyPartitionsDefinition("2025-01-01")


def definitions(project=None):
    project = Path(project or os.environ["NEIGHBOUR"])

    @dg.asset(partitions_def=MONTHS)
    def export(context: dg.AssetExecutionContext) -> None:
        shutil.copy(project / "later" / f"{context.partition_key[:7]}.parquet", project / "transactions")

    @dg.asset(partitions_def=MONTHS, ins={"found": dg.AssetIn(["nudge", "transactions"])})
    def as_frame(found: pd.DataFrame) -> dg.MaterializeResult:
        return dg.MaterializeResult(metadata={"rows": len(found), "months": found.month.nunique()})

    @dg.asset(partitions_def=MONTHS, deps=[["nudge", "transactions"]])
    def by_query(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        ((count,),) = rows(project, f"SELECT count(*) FROM transactions WHERE month = '{context.partition_key}'")
        return dg.MaterializeResult(metadata={"rows": count})

    @dg.asset_check(asset=["nudge", "transactions"])
    def has_income(transactions: pd.DataFrame) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(passed=bool((transactions.category == "income").any()))

    theirs = dg.Definitions(
        assets=[export, as_frame, by_query],
        asset_checks=[has_income],
        jobs=[dg.define_asset_job("together", dg.AssetSelection.assets(as_frame, by_query).upstream())],
    )
    return dg.Definitions.merge(theirs, build_definitions(project, key_prefix="nudge", upstream=[export.key]))


def job():
    return definitions().resolve_job_def("together")
