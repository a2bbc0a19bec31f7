"""`nudge demo`: a synthetic bank as a project like any other."""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.errors import ConfigError
from nudge_core.months import label, shift
from nudge_core.synthetic.bank import Bank
from nudge_core.synthetic.people import BankPlan
from nudge_core.synthetic.raw_bank import RawBank
from nudge_dagster.assets import monthly_assets
from nudge_dagster.cli.run import run_months
from nudge_dagster.cli.scaffold import add_template
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.workspace import open_workspace
from nudge_dagster.storage.files import put_in_place, temporary_beside

MONTHS_TO_A_SEARCH = 12
REHEARSAL_CUSTOMERS = 30
FEEDS = """\
[[transactions]]
name = "accounts"
path = "accounts/*.parquet"

[transactions.columns]
customer_id = "cod_cliente"
timestamp = "dt_lancamento"
amount = "valor"
transaction_id = "id_lancamento"
description = "historico"
account_id = "conta"
balance = "saldo"

[[transactions]]
name = "cards"
path = "cards/*.parquet"
spending_is_positive = true

[transactions.columns]
customer_id = "holder_ref"
timestamp = "auth_ts"
amount = "billing_amt"
transaction_id = "txn_ref"
description = "descriptor"
account_id = "card_ref"
mcc = "mcc_code"
status = "txn_status"
instrument.sql = "'credit_card'"

[customers]
path = "customers.parquet"
"""
CONFIG = """\
# A synthetic bank of raw feeds, made by `nudge demo` ({plan}).
# nudge doesn't read the truth: truth.parquet has each customer's kind and planted trouble, subscriptions.parquet their
# plans, and true_rows/ each row's category and merchant.
start_month = "{start}"
end_month = "{end}"

{feeds}
[alerts]
currency = "BRL"
"""


def write_raw_bank(folder: Path, plan: BankPlan) -> None:
    """Write the files that FEEDS reads, and the truth. A bank that is there already is kept."""
    if (folder / "true_rows" / f"{label(plan.calendar[-1])}.parquet").exists():
        return
    bank = RawBank(plan)

    def save(name: str, table: pd.DataFrame) -> None:
        path = folder / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(temporary := temporary_beside(path), index=False, row_group_size=122_880)
        put_in_place(temporary, path)

    for name, table in (("customers", bank.customers), ("truth", bank.truth), ("subscriptions", bank.subscriptions)):
        save(name, table)
    for month, made in zip(plan.calendar, bank.months(), strict=True):
        for name, table in (("accounts", made.accounts), ("cards", made.cards), ("true_rows", made.truth)):
            save(f"{name}/{label(month)}", table)


def write_bank(folder: Path, plan: BankPlan) -> None:
    """Write a clean, categorized bank in the input format. Months that are there already are kept."""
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


def rehearse(folder: Path) -> None:
    """Use every compiled loop that a first month needs, on a tiny bank, and then UMAP's."""
    plan = BankPlan(REHEARSAL_CUSTOMERS, months=1)
    write_raw_bank(folder, plan)
    (folder / "nudge.toml").write_text(_config(plan))
    with open_workspace(project := load_project(folder)) as workspace:
        maker = Maker(workspace, monthly_assets(project.config))
        maker.bring_up_to_date(maker.assets, plan.start)
    importlib.import_module("umap")


@contextmanager
def _compiling_ahead() -> Iterator[None]:
    """After installing, Numba compiles for a minute, which another core can do before the loops are needed."""
    code = f"import sys, pathlib, {__name__} as demo; demo.rehearse(pathlib.Path(sys.argv[1]))"
    with (
        TemporaryDirectory(prefix="nudge-") as folder,
        subprocess.Popen([sys.executable, "-P", "-c", code, folder], stderr=subprocess.DEVNULL) as helper,
    ):
        try:
            yield
        finally:
            helper.kill()


def _config(plan: BankPlan) -> str:
    described = ", ".join(f"{key} {getattr(plan, key)}" for key in ("customers", "months", "seed"))
    return CONFIG.format(plan=described, start=label(plan.start), end=label(plan.calendar[-1]), feeds=FEEDS)


def run_demo(folder: Path, customers: int, months: int, seed: int) -> None:
    latest_start = shift(datetime.now(UTC).date(), -months)
    plan = BankPlan(customers, months, min(BankPlan.start, latest_start), seed)
    text, config = _config(plan), folder / "nudge.toml"
    is_ours = config.exists() and config.read_text().startswith(text.splitlines()[0])
    if not is_ours and folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} holds something other than this demo. Remove it, or pass --folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not is_ours:
        config.write_text(text)
    for name in ("workspace.yaml", "dagster.yaml"):
        add_template(folder, name)
    click.echo(f"Making a bank of {customers:,} customers over {months} months in {folder}")
    with _compiling_ahead() if months >= MONTHS_TO_A_SEARCH else nullcontext():
        write_raw_bank(folder, plan)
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
