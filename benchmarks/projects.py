"""Scratch projects for the benchmarks."""

import shutil
from collections.abc import Collection
from pathlib import Path

import duckdb

from nudge_core import sql
from nudge_core.months import month_range
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.workspace import open_workspace

EXAMPLES = Path(__file__).parents[1] / "examples"
BANK = """
start_month = "2025-01"
[transactions]
path = "transactions/*.parquet"
[customers]
path = "customers.parquet"
"""


def example_project(name: str, data: Path, folder: Path, more: str = "") -> Path:
    """One of examples/, reading the public data in `data`."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "data").exists():
        shutil.copytree(data / name, folder / "data", copy_function=shutil.copyfile)
        (folder / "data").chmod(0o700)
    (folder / "nudge.toml").write_text((EXAMPLES / name / "nudge.toml").read_text() + more)
    return folder


def materialize(folder: Path, wanted: Collection[str]) -> None:
    """Bring the wanted assets and their inputs up to date, as Dagster's steps do, but with no record of runs."""
    project = load_project(folder)
    assets, selected = monthly_assets(project.config), set(wanted)
    for asset in [*reversed(assets)] * 2:
        if asset.name in selected:
            selected |= {need.asset for need in asset.needs}
    with open_workspace(project) as workspace:
        maker, start = Maker(workspace, assets), project.config.start_month
        for month in month_range(start, workspace.staging.last_month() or start):
            for asset in assets:
                if asset.name in selected and not maker.freshness.current(asset.name, month):
                    maker.make(asset, month).require_published()


def results(folder: Path) -> duckdb.DuckDBPyConnection:
    con = sql.connect()
    con.execute(f"ATTACH {sql.literal(str(folder / 'warehouse' / 'nudge.duckdb'))} AS w (READ_ONLY); USE w")
    return con
