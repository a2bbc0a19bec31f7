"""What raw text of very many merchants costs, beside the same rows with their few clean names.

python -m benchmarks.variety FOLDER --data PUBLIC_DATA [--customers 26790]

The names are of Brazilian firms, with a letter added to make more. A few are paid often, and most seldom.
"""

import argparse
import shutil
from pathlib import Path

from benchmarks.projects import BANK, materialize
from nudge_core import sql
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.storage.warehouse import Warehouse

NAMES, LETTERS = 30_000, 20
# Three payments in four go to one of the customer's usual shops.
RAW = f"""
    WITH names AS (
        SELECT row_number() OVER (ORDER BY md5(description)) - 1 AS place, upper(description) AS name FROM firms
    ),
    drawn AS (
        SELECT *, if(hash(transaction_id) % 4 = 0, hash(transaction_id, 1), hash(customer_id, merchant)) AS lot,
            pow({NAMES * LETTERS}, pow(lot % 1000000 / 1e6, 0.6))::INTEGER AS rank
        FROM rows
    )
    SELECT transaction_id, customer_id, "timestamp", amount, instrument, if(instrument = 'account', NULL, mcc) AS mcc,
        if(amount > 0, concat('SALARIO ', merchant), concat(
            if(instrument = 'account', strftime("timestamp", 'COMPRA CARTAO %d/%m '), ''),
            name[:28], chr(65 + rank // {NAMES}), '  SAO PAULO BR')) AS description
    FROM drawn JOIN names ON place = rank % {NAMES}
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds descriptors/")
    parser.add_argument("--customers", type=int, default=26_790)
    args, con = parser.parse_args(), sql.connect()
    clean, raw = args.folder / "clean", args.folder / "raw"
    write_bank(clean, BankPlan(args.customers, months=1, seed=21))
    shutil.copytree(clean, raw, ignore=shutil.ignore_patterns("warehouse"), dirs_exist_ok=True)
    (month,) = (clean / "transactions").iterdir()
    firms = con.read_parquet(str(args.data / "descriptors" / "brazil.parquet"))
    with sql.bound(con, rows=con.read_parquet(str(month)), firms=firms):
        con.sql(RAW).write_parquet(str(raw / "transactions" / month.name))
    for folder in (clean, raw):
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        (folder / "nudge.toml").write_text(BANK)
        materialize(folder, ["enriched_transactions"])
        warehouse = Warehouse(folder / "warehouse")
        facts = warehouse.entries(warehouse.months()[0])["enriched_transactions"].facts
        print(f"{folder.name}: {facts['merchants']:,} merchants, {facts['seconds']:.0f} s of enrichment")
