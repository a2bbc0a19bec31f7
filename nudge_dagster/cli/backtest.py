"""`nudge backtest`: what the rules would have done, before anything is sent."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nudge_dagster.cli.options import config_option
from nudge_dagster.cli.progress import progress_bar, say

if TYPE_CHECKING:
    import pandas as pd

    from nudge_dagster.backtest import Planted
    from nudge_dagster.config import Project

# Most rules are silent before this month of history, which would flatter a mean.
FIRST_JUDGED = 6


def _show_counts(counts: pd.DataFrame, project: Project) -> None:
    from nudge_core.months import describe

    months = sorted(counts.month.dt.date.unique())
    months = months[FIRST_JUDGED - 1 :] or months
    judged = counts[counts.month.dt.date >= months[0]].assign(share=lambda c: c.customers / c.active.clip(lower=1))
    kinds = {"any warning": "", **{rule.id: rule.kind for rule in project.rules if rule.enabled}}
    click.secho(f"Who the rules would have alerted, {describe(months)}, before any cap or cooldown", bold=True)
    width = max(map(len, kinds)) + 2
    click.echo(f"{'rule':<{width}}{'kind':<9}{'a month':>9}{'of active':>11}{'worst month':>13}{'people, ever':>14}")
    for rule, kind in kinds.items():
        own = judged[judged.rule == rule]
        figures = f"{own.customers.mean():>9,.1f}{own.share.mean():>11.1%}{own.share.max():>13.1%}"
        click.echo(f"{rule:<{width}}{kind:<9}{figures}{own.people.max():>14,}")


def _show_planted(planted: Planted) -> None:
    if planted.troubles.empty:
        click.echo(
            "\nNothing was planted: that takes customers who spent in 7 of the last 12 months, and in the last 3."
        )
        return
    click.secho(f"\nTroubles planted in a copy of {planted.customers:,} customers", bold=True)
    click.echo(f"{'trouble':<18}{'planted':>8}{'found':>8}{'in its last month':>19}{'months to find, median':>24}")
    for role, own in [*planted.troubles.groupby("role"), ("all", planted.troubles)]:
        delay = f"{own.delay_months.median():g}" if own.delay_months.notna().any() else "-"
        click.echo(f"{role!s:<18}{len(own):>8,}{own.is_found.mean():>8.0%}{own.is_named.mean():>19.0%}{delay:>24}")
    others = planted.others_warned
    click.echo("A trouble is found by its own rule only. One that is found in its first month took 0 months.")
    click.echo(f"Of the other customers, {others.mean():.1%} were warned in a month, and {others.max():.1%} at most.")


@click.command()
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="Chooses who gets which trouble.")
@click.option(
    "--share",
    default=0.2,
    show_default=True,
    type=click.FloatRange(0, 0.5),
    help="The share of steady customers who get a trouble. 0 plants none.",
)
@config_option
def backtest(seed: int, share: float, config: Path | None) -> None:
    """Count whom each rule would have alerted, and how many planted troubles it finds. Stores and sends nothing."""
    from nudge_dagster.backtest import count_alerts, open_history, try_planted
    from nudge_dagster.config import load_project
    from nudge_dagster.pipeline.workspace import preview_workspace

    with preview_workspace(load_project(config)) as workspace:
        history = open_history(workspace)
        with progress_bar("Months", len(history.months) + (len(history.replayed) if share else 0)) as advance:

            def progress(line: str) -> None:
                say(line, err=True)
                advance()

            counts = count_alerts(history, progress)
            planted = try_planted(history, seed, share, progress) if share else None
    _show_counts(counts, history.project)
    if planted:
        _show_planted(planted)
