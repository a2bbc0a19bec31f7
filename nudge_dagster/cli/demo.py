"""`nudge demo`: a synthetic bank as a project like any other."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.errors import ConfigError
from nudge_core.months import label, shift
from nudge_core.synthetic.bank import Bank
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.cli.run import run_months
from nudge_dagster.cli.scaffold import add_template
from nudge_dagster.storage.files import put_in_place, temporary_beside

CONFIG = """\
# A synthetic bank, made by `nudge demo` ({plan}).
# truth.parquet has each customer's kind and planted trouble.
start_month = "{start}"
end_month = "{end}"

[transactions]
path = "transactions/*.parquet"

[customers]
path = "customers.parquet"

[alerts]
currency = "BRL"
"""


def write_bank(folder: Path, plan: BankPlan) -> None:
    """Write the bank's files in the input format. Months that are there already are kept."""
    bank = Bank(plan)
    (folder / "transactions").mkdir(parents=True, exist_ok=True)
    if not (folder / "truth.parquet").exists():
        bank.customers.to_parquet(folder / "customers.parquet", index=False)
        bank.truth.to_parquet(folder / "truth.parquet", index=False)
    for step, month in enumerate(plan.calendar):
        path = folder / "transactions" / f"{label(month)}.parquet"
        if path.exists():
            continue
        blocks, temporary = (block.drop_columns("planted") for block in bank.transactions(step)), temporary_beside(path)
        first = next(blocks)
        with pq.ParquetWriter(temporary, first.schema) as writer:
            writer.write_table(first, row_group_size=122_880)
            for block in blocks:
                writer.write_table(block, row_group_size=122_880)
        put_in_place(temporary, path)


def run_demo(folder: Path, customers: int, months: int, seed: int) -> None:
    latest_start = shift(datetime.now(UTC).date(), -months)
    plan = BankPlan(customers, months, min(BankPlan.start, latest_start), seed)
    described = ", ".join(
        f"{key} {value}" for key, value in asdict(plan).items() if key in ("customers", "months", "seed")
    )
    text = CONFIG.format(plan=described, start=label(plan.start), end=label(plan.calendar[-1]))
    config = folder / "nudge.toml"
    is_ours = config.exists() and config.read_text().startswith(text.splitlines()[0])
    if not is_ours and folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} holds something other than this demo. Remove it, or pass --folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not is_ours:
        config.write_text(text)
    for name in ("workspace.yaml", "dagster.yaml"):
        add_template(folder, name)
    click.echo(f"Making a bank of {customers:,} customers over {months} months in {folder}")
    write_bank(folder, plan)
    run_months(config)

    with sql.connect() as con:
        con.execute(f"ATTACH {sql.literal(str(folder / 'warehouse' / 'nudge.duckdb'))} AS warehouse (READ_ONLY)")
        samples = con.sql(
            """SELECT DISTINCT ON (topic) rule, message FROM warehouse.outbox
               WHERE month = (SELECT max(month) FROM warehouse.outbox)
               ORDER BY severity DESC, topic, alert_id LIMIT 5"""
        ).fetchall()
    for rule, message in samples:
        click.echo(f"\n{click.style(rule, bold=True)}\n{click.wrap_text(message, 100, '  ', '  ')}")
    click.echo(f"\nSee it in Dagster: nudge ui --config {config}")
