"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nudge_core.months import parse_month


def month_option(*names: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, type=parse_month, metavar="YYYY-MM", help=help)


def _remember_config(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    return path or (context.parent.params.get("config") if context.parent else None)


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    callback=_remember_config,
    help="The project's nudge.toml. Default: $NUDGE_CONFIG, then ./nudge.toml.",
)
