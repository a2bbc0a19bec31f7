"""Scratch projects for the benchmarks."""

import shutil
from collections.abc import Collection
from pathlib import Path

import duckdb

from nudge_core import sql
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
    with open_workspace(project) as workspace:
        last = workspace.staging.last_month() or project.config.start_month
        Maker(workspace, monthly_assets(project.config)).bring_up_to_date(wanted, last)


def results(folder: Path) -> duckdb.DuckDBPyConnection:
    con = sql.connect()
    con.execute(f"ATTACH {sql.literal(str(folder / 'warehouse' / 'nudge.duckdb'))} AS w (READ_ONLY); USE w")
    return con
