"""`nudge explain`: one customer's messages, and the reasons for them. It only reads, so it needn't wait for a run."""

from datetime import date
from pathlib import Path

import click
import pandas as pd

from nudge_core import sql
from nudge_core.alerts.messages import one_line
from nudge_core.alerts.rules import columns_in
from nudge_core.months import label
from nudge_core.reporting.labels import day
from nudge_dagster.config import load_project
from nudge_dagster.reporting.customer import CustomerMonth, Message
from nudge_dagster.storage.files import digest, private_folder, write_atomically

STATES = {"sent": "sent", "refused": "refused", "waiting": "not sent yet", "held": "not sent"}
SCORES_SHOWN = 6


def explain_customer(
    config: Path | None, customer: str, month: date | None, html: str | None, technical: bool = False
) -> None:
    project = load_project(config)
    with sql.connect() as con:
        found = CustomerMonth(con, project, customer.strip(), month)
        _print(found)
        if technical:
            _print_technical(found)
        if html is not None:
            name = f"{label(found.month)}-{digest(found.customer)}.html"
            path = Path(html) if html else private_folder(project.warehouse / "explained") / name
            write_atomically(path.absolute(), found.page().encode())
            click.echo(f"\nTheir page is {path}")


def _say(text: str, indent: int) -> None:
    click.echo(click.wrap_text(text, 100, " " * indent, " " * indent))


def _print_message(found: CustomerMonth, message: Message) -> None:
    click.echo(f"\n  {message.title} ({message.alert['rule']}): {STATES[message.state]}")
    _say(f"“{message.alert['message']}”", 4)
    _say(message.fate, 4)
    if (behind := message.payments) and behind.count:
        _say(behind.describe(found.labels), 4)
        for row in behind.largest:
            who = one_line(row["merchant"])
            click.echo(f"      {row['timestamp']:%d %b %Y}  {found.labels.exact(row['amount']):>15}  {who}")


def _print(found: CustomerMonth) -> None:
    click.secho(f"Customer {found.customer}, {found.month:%B %Y}", bold=True)
    for kind, name in found.segments.items():
        click.echo(f"  {kind}: {name}")
    messages = found.messages(found.month)
    click.secho("\nMessages" if messages else "\nNo message applies to them this month.", bold=True)
    for message in messages:
        _print_message(found, message)
    if earlier := [m for month in reversed(found.months[:-1]) for m in found.messages(month) if m.state == "sent"]:
        click.secho("\nSent for earlier months", bold=True)
        for message in earlier:
            click.echo(f"  {label(message.alert['month'])}: {message.title}, on {day(message.alert['delivered_at'])}")
    click.secho("\nWhy not the other messages", bold=True)
    for row in found.silent_rules():
        _say(", ".join(f"{title} ({rule})" for title, rule in zip(row["titles"], row["rules"], strict=True)), 2)
        _say(row["reason"], 6)


def _print_technical(found: CustomerMonth) -> None:
    click.secho("\nScores (* is past its threshold)", bold=True)
    if rows := found.rows("anomaly_scores"):
        scores = pd.DataFrame(rows).sort_values(["detector", "score", "variable"], ascending=[True, False, True])
        for row in scores.groupby("detector").head(SCORES_SHOWN).itertuples():
            mark = "*" if row.is_anomaly else " "
            click.echo(f"{mark} {row.detector:<17}{row.variable:<24}{row.score:>9.2f}  threshold {row.threshold:.2f}")
    click.secho("\nUnmet conditions", bold=True)
    for rule, cases in found.unmet.values():
        for unmet in {case[0].condition: case[0] for case in cases or [] if case}.values():
            named = {name: unmet.values[name] for name in columns_in(unmet.condition, list(unmet.values))}
            values = ", ".join(f"{name} is {round(v, 2) if isinstance(v, float) else v!r}" for name, v in named.items())
            click.echo(f"  {rule.id}: {unmet.condition} ({values})")
