"""`nudge withdraw`: the one way for a file's rows to leave, short of the file restating them."""

import os
from pathlib import Path

import click

from nudge_core.months import describe
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.workspace import open_workspace
from nudge_dagster.storage.destination import replace_month


def withdraw_file(config: Path | None, file: str) -> None:
    project = load_project(config)
    with open_workspace(project, click.echo) as workspace:
        staging, warehouse = workspace.staging, workspace.warehouse
        from_here = os.path.relpath(Path(file).resolve(), project.root)
        months = staging.withdraw(from_here if any(s.name == from_here for s in staging.transactions) else file)
        for month in months:
            if month not in staging.parts:
                if project.config.destination:
                    replace_month(project.config.destination, month, {})
                for asset in warehouse.entries(month):
                    warehouse.publish(month, asset, None)
                warehouse.report(month).unlink(missing_ok=True)
    click.echo(
        f"Withdrew {file}" + (f" from {describe(months)}. `nudge run` restates what it bore on." if months else ".")
    )
