"""What Dagster gives the steps: the open warehouse for ours, and our tables for the user's."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pandas as pd

from nudge_core import sql
from nudge_core.months import describe, parse_month
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.workspace import Progress, open_workspace
from nudge_dagster.storage.files import parquet_scan
from nudge_dagster.storage.formats import shown_columns
from nudge_dagster.storage.warehouse import Warehouse


class Session(ExitStack):
    """The warehouse, locked from a process's first step of ours to its last. The user's upstream steps come before."""

    maker: Maker

    def __init__(self, config: Path, maker: Maker | None) -> None:
        super().__init__()
        self.config, self.is_open = config, maker is not None
        if maker:
            self.maker = maker

    def open(self, progress: Progress) -> Maker:
        if not self.is_open:
            project = load_project(self.config)
            workspace = self.enter_context(open_workspace(project, progress))
            self.maker, self.is_open = Maker(workspace, monthly_assets(project.config)), True
        return self.maker


def session_resource(config: Path, maker: Maker | None) -> dg.ResourceDefinition:
    """`maker` is for a caller that holds the warehouse already, over several runs."""

    @dg.resource(description="nudge's warehouse, which one run writes at a time.")
    def session() -> Iterator[Session]:
        with Session(config, maker) as opened:
            yield opened

    return session


class MonthTables(dg.IOManager):
    """Gives a downstream asset or check one of our tables as a DataFrame, for its months. It takes no lock."""

    def __init__(self, warehouse: Path) -> None:
        self._root = warehouse

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        raise dg.Failure("nudge's IO manager only reads. Its assets publish their own months.")

    def load_input(self, context: dg.InputContext) -> pd.DataFrame:
        warehouse, table = Warehouse(self._root), context.asset_key.path[-1]
        months = list(map(parse_month, context.asset_partition_keys)) if context.has_asset_partitions else None
        paths = []
        for month in warehouse.months() if months is None else months:
            if entry := warehouse.entries(month).get(table):
                warehouse.require_intact(month, entry)
                paths += [warehouse.path(month, f) for f in entry.files if f.part == table and f.rows is not None]
        if not paths:
            raise dg.Failure(f"There is no table {table} for {describe(months or []) or 'any month'}.")
        with sql.connect() as con:
            return con.sql(f"SELECT {shown_columns(table)} FROM {parquet_scan(paths)}").df()
