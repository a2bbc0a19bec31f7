"""Reading one month from each kind of source: when it is new, and when nothing has changed.

python -m benchmarks.sources FOLDER [--customers 2679 26790]

It starts PostgreSQL and MinIO on loopback, as the tests do.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi
from pyarrow.fs import S3FileSystem, copy_files

from benchmarks.projects import materialize
from nudge_core import sql
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.cli.demo import write_bank
from tests.pipeline import servers

SOURCES = {
    "Parquet": 'path = "transactions/*.parquet"',
    "CSV": 'path = "month.csv"',
    "daily Parquet": 'path = "days/*/*.parquet"',
    "CSV with day first and decimal commas": 'path = "spelled.csv"',
    "S3": 'path = "s3://bank/*.parquet"',
    "PostgreSQL": 'postgres = { url_variable = "BANK_DB", table = "payments", date_column = "timestamp" }',
}
SPELLED = """strftime("timestamp", '%d/%m/%Y') AS "timestamp", replace(amount::VARCHAR, '.', ',') AS amount"""


def time_sources(folder: Path, customers: int) -> None:
    write_bank(folder, BankPlan(customers, months=1, seed=21))
    (month,) = (folder / "transactions").iterdir()
    rows = sql.connect().read_parquet(str(month))
    rows.write_csv(str(folder / "month.csv"))
    rows.project(f"* REPLACE ({SPELLED})").write_csv(str(folder / "spelled.csv"), sep=";")
    by_day = rows.project('*, day("timestamp") AS day')
    by_day.write_parquet(str(folder / "days"), partition_by=["day"], overwrite=True)
    with servers.postgres("benchmark") as url, servers.s3(folder, "benchmark") as environment:
        os.environ |= {"BANK_DB": url, **environment}
        storage = S3FileSystem(endpoint_override=environment["AWS_ENDPOINT_URL_S3"], allow_bucket_creation=True)
        storage.create_dir("bank")
        copy_files(str(month), "bank/month.parquet", destination_filesystem=storage)
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("payments", rows.to_arrow_table())
            cursor.execute("VACUUM ANALYZE payments")
        print(f"{pq.read_metadata(month).num_rows:,} rows to `transactions`")
        for name, source in SOURCES.items():
            shutil.rmtree(folder / "warehouse", ignore_errors=True)
            (folder / "nudge.toml").write_text(f'start_month = "2025-01"\n[transactions]\n{source}')
            moments = [time.perf_counter()]
            for _ in range(2):
                materialize(folder, ["transactions"])
                moments.append(time.perf_counter())
            print(f"  {name}: {moments[1] - moments[0]:.1f} s, and {moments[2] - moments[1]:.1f} s unchanged")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).absolute())
    parser.add_argument("--customers", type=int, nargs="+", default=[2_679, 26_790])
    args = parser.parse_args()
    for count in args.customers:
        time_sources(args.folder / f"sources_{count}", count)
