"""The month's chosen tables to PostgreSQL."""

from collections.abc import Collection

from nudge_core import sql
from nudge_core.errors import ConfigError
from nudge_core.settings import unknown
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.storage.destination import replace_month


def _postgres_export(draft: Draft) -> Facts:
    destination, readers = draft.config.destination, {}
    assert destination is not None
    tables = [table for table in destination.tables if draft.everyone.has(table)]
    for table in tables:  # a connection streams one result at a time
        readers[table] = sql.cursor(draft.con).sql(draft.everyone.window(table, 1).sql_query()).to_arrow_reader()
    replace_month(destination, draft.month, readers)
    return {"rows": {table: draft.rows(table) for table in tables}}


def assets(config: Config, others: Collection[str]) -> list[MonthlyAsset]:
    if config.destination is None:
        return []
    for table in config.destination.tables:
        if table not in others or table == "report":
            raise ConfigError(f"destination.tables: {unknown('table', table, others)}")
    description = "The month of each of `destination.tables`, replaced in PostgreSQL in one transaction."
    needs = list(map(Need, config.destination.tables))
    return [
        MonthlyAsset(
            "postgres_export", "reporting", description, _postgres_export, needs, lambda *_: config.destination
        )
    ]
