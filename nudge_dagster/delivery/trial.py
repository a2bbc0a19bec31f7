"""A month's alerts under another configuration, made in a stand-in for the warehouse that is thrown away.

The stand-in links to the live files instead of copying them, so only what the change bears on is made again.
"""

import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from nudge_core.months import label, month_range
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import Project
from nudge_dagster.delivery.due import stored
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.workspace import Progress, Workspace, open_workspace

# These are written once, under names that aren't reused. Any other file is small, and is copied.
LINKED = (".parquet", ".npz", ".svg", ".html")


@dataclass(frozen=True)
class _StandIn(Project):
    folder: Path

    @property
    def warehouse(self) -> Path:
        return self.folder / "warehouse"

    @property
    def records(self) -> Path:
        return self.folder / "records"


def _mirror(source: Path, target: Path, *left_out: str) -> None:
    def link_or_copy(file: str, to: str) -> None:
        Path(to).symlink_to(file) if file.endswith(LINKED) else shutil.copy2(file, to)

    if source.exists():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*left_out), copy_function=link_or_copy)


def _make_alerts(workspace: Workspace, month: date) -> None:
    maker = Maker(workspace, monthly_assets(workspace.config))
    warehouse, freshness, needed = workspace.warehouse, maker.freshness, maker.with_inputs(["alerts"])
    months = month_range(workspace.config.start_month, month)
    kept = {(name, each) for each in months for name in needed if freshness.current(name, each)} - {("alerts", month)}
    # Superseding a file touches it, and through a link that would touch the live one.
    for each in warehouse.months():
        for name, entry in warehouse.entries(each).items():
            for file in [] if (name, each) in kept else entry.files:
                warehouse.path(each, file).unlink(missing_ok=True)
    Maker(workspace, freshness.assets).bring_up_to_date(["alerts"], month)


def trial_alerts(live: Project, other: Project, month: date, progress: Progress) -> pa.Table:
    """As they would be if the month had not been delivered yet. Paths in `other` are from the live project's folder."""
    config = other.config.model_copy(update={"scale": live.config.scale.model_copy(update={"scheduler": None})})
    with TemporaryDirectory(prefix="nudge-trial-") as folder:
        stand_in = _StandIn(live.path, config, other.rules, other.catalogs, Path(folder))
        left_out = ("nudge.duckdb", "records.json", "writer.lock", "scratch", "reports", "explained")
        _mirror(live.warehouse, stand_in.warehouse, *left_out)
        _mirror(live.records, stand_in.records, f"{label(month)}.*")
        with open_workspace(stand_in, progress) as workspace:
            _make_alerts(workspace, month)
            return stored(workspace, "alerts", month).to_arrow_table()
