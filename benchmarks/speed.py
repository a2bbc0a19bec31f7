"""Wall time and peak memory of whole processes, beside the plain pipeline on the same data.

python -m benchmarks.speed FOLDER [--baseline baseline.py] [--only backfill routine large demo interfaces]

Banks and their first twelve months are kept in FOLDER, so that a second run only measures.
"""

import argparse
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.growing import grow_bank
from benchmarks.processes import Measured, measure, show_stages, typical
from benchmarks.projects import BANK
from nudge_core import sql
from nudge_core.months import label, month_range, shift
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.sources.catalog import read_catalog, write_catalog
from nudge_dagster.storage.warehouse import Warehouse, month_folder

NUDGE = [sys.executable, "-m", "nudge_dagster"]
ROUTINE = date(2026, 1, 1)
YEAR = month_range(shift(ROUTINE, -12), shift(ROUTINE, -1))
RUN_YEAR = [*NUDGE, "run", "--to", label(YEAR[-1])]
SMALL, MEDIUM = 2_679, 26_790
# Customers, and transactions for each in a month.
LARGE = ((250_000, 126), (1_000_000, 20))
FLOOR = """
import duckdb, sys
duckdb.execute(f"COPY (FROM '{sys.argv[1]}') TO '{sys.argv[2]}'")
duckdb.sql(f"SELECT count(*) FROM (SELECT sum(amount) FROM '{sys.argv[2]}' GROUP BY customer_id, category)").fetchall()
"""


def bank(root: Path, customers: int, rows: int = 126) -> Path:
    folder = root / f"bank_{customers}_{rows}"
    write_bank(folder, BankPlan(customers, months=13, seed=21, transactions_per_month=rows))
    (folder / "nudge.toml").write_text(BANK)
    return folder


def await_month(folder: Path) -> None:
    """The year has been run and the thirteenth month's file has just arrived, so reading it is part of the time."""
    source = next((folder / "transactions").glob(f"{label(ROUTINE)}.*"))
    aside = source.rename(folder / "aside")
    shutil.rmtree(month_folder(folder / "warehouse", ROUTINE), ignore_errors=True)
    sources = folder / "warehouse" / "sources"
    if catalog := read_catalog(sources):
        write_catalog(sources, [staged for staged in catalog if label(ROUTINE) not in staged.name])
    try:
        measure(RUN_YEAR, folder)
    finally:
        aside.rename(source)


def routine_month(folder: Path) -> Measured:
    await_month(folder)
    return measure([*NUDGE, "run"], folder)


def routine(folder: Path, customers: int, baseline: Path | None) -> None:
    ours, source = typical(lambda: routine_month(folder)), f"transactions/{label(ROUTINE)}.parquet"
    floor = typical(lambda: measure([sys.executable, "-c", FLOOR, source, "floor.parquet"], folder))
    facts = {asset: entry.facts for asset, entry in Warehouse(folder / "warehouse").entries(ROUTINE).items()}
    steps = {each["step"] for each in facts.values() if "step" in each}
    rows, shards = facts["transactions"]["volume"]["rows"], facts["transactions"]["shards"]
    print(f"A month of {customers:,} customers, {rows:,} rows, {shards} shards, steps {steps}: {ours}")
    each = 1000 * ours.seconds / customers
    print(f"  {each:.3f} ms a customer; {ours.seconds / floor.seconds:.1f}x the floor ({floor})")
    show_stages(folder, [ROUTINE], ours)
    print(f"  the report took {facts['report']['seconds']:.2f} s")
    if baseline:
        plain = typical(lambda: measure([sys.executable, baseline, ".", label(ROUTINE)], folder))
        again = typical(lambda: routine_month(folder))  # the machine's speed drifts while the baseline runs
        seconds, megabytes = (ours.seconds + again.seconds) / 2, max(ours.megabytes, again.megabytes)
        speed, memory = plain.seconds / seconds, megabytes / plain.megabytes
        print(f"  after the baseline {again}; the mean of the two is {seconds:.1f} s")
        print(f"  baseline {plain}: {speed:.1f}x as fast, in {memory:.1%} of its memory")


def routines(root: Path, baseline: Path | None) -> None:
    for customers in (SMALL, MEDIUM):
        routine(bank(root, customers), customers, baseline)


def large(root: Path, _: Path | None) -> None:
    """The baseline would need more memory than a 24 GB machine has."""
    from distributed import LocalCluster

    for customers, rows in LARGE:
        folder = root / f"grown_{customers}_{rows}"
        if not folder.exists():
            await_month(small := bank(root, MEDIUM, rows))
            grow_bank(small, folder, customers, ROUTINE)
        (folder / "nudge.toml").write_text(BANK)
        routine(folder, customers, None)
        if (customers, rows) == LARGE[0]:
            with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
                (folder / "nudge.toml").write_text(f'{BANK}[scale]\nscheduler = "{cluster.scheduler_address}"')
                workers = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
                coordinator, theirs = routine_month(folder), sum(sum(each.cpu_times()[:2]) for each in workers)
                share = coordinator.processor_seconds / (coordinator.processor_seconds + theirs)
                print(f"  with two Dask workers, the coordinator: {coordinator}, {share:.0%} of processor time")


def backfill(root: Path, baseline: Path | None) -> None:
    folder = bank(root, SMALL)
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    ours = measure(RUN_YEAR, folder)
    searched = Warehouse(folder / "warehouse").entries(YEAR[-1])
    search = sum(entry.facts["seconds"] for asset, entry in searched.items() if asset.startswith("labels_"))
    print(
        f"A 12-month backfill, {SMALL:,} customers: {ours}; the seven searches with their resamples took {search:.0f} s"
    )
    show_stages(folder, YEAR, ours)
    if baseline:
        command = [sys.executable, baseline, ".", label(YEAR[-1])]
        study, plain = measure([*command, "--study"], folder), typical(lambda: measure(command, folder))
        ratio = (study.seconds + 11 * plain.seconds) / ours.seconds
        print(f"  baseline --study {study}, routine {plain}: the backfill is {ratio:.1f}x as fast")


@contextmanager
def dagster_ui(folder: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([*NUDGE, "ui", "--port", str(port)], cwd=folder, **quiet)
    try:
        time.sleep(45)  # for its webserver, daemon and code location to start and fall quiet
        yield port
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def month_from_ui(folder: Path) -> float:
    """Seconds from the request that the Materialize button sends until the run has succeeded."""
    from dagster_graphql import DagsterGraphQLClient

    await_month(folder)
    with dagster_ui(folder) as port:
        client, started = DagsterGraphQLClient("127.0.0.1", port), time.time()
        run = client.submit_job_execution("monthly_alerts", tags={"dagster/partition": str(ROUTINE)})
        while (status := client.get_run_status(run).value) not in ("SUCCESS", "FAILURE"):
            time.sleep(0.5)
        if status == "FAILURE":
            raise SystemExit("The run from the UI failed")
        return time.time() - started


def stored_bytes(*folders: Path) -> int:
    """A file with several names counts once."""
    found = (path.stat() for folder in folders for path in folder.rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in found}.values())


def demo(root: Path, _: Path | None) -> None:
    """Raw feeds. Nothing has been compiled yet, as after installing."""
    folder = root / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    with TemporaryDirectory() as cache:
        whole = measure(["env", f"NUMBA_CACHE_DIR={cache}", *NUDGE, "demo", "--folder", folder], root)
    print(f"nudge demo: {whole}")
    show_stages(folder, months := Warehouse(folder / "warehouse").months(), whole)
    sources, stored = stored_bytes(folder / "accounts", folder / "cards"), stored_bytes(folder / "warehouse")
    print(f"  its warehouse has {stored / 1e6:,.0f} MB, {stored / sources:.1f} times its sources")
    again = typical(lambda: measure([*NUDGE, "run", "--month", label(months[-1])], folder))
    print(f"  its last month again, from the stored rows: {again}")


def interfaces(root: Path, _: Path | None) -> None:
    folder, con = bank(root, SMALL), sql.connect()
    print(f"A month of {SMALL:,} customers from the Dagster UI: {month_from_ui(folder):.1f} s")
    for command in (
        "--help",
        "run",
        "check",
        "explain 00000007",
        "explain 00000007 --html",
        "deliver --dry-run",
        "backtest",
    ):
        print(f"nudge {command}: {measure([*NUDGE, *command.split()], folder)}")

    text = root / "bank_from_csv"
    shutil.rmtree(text, ignore_errors=True)
    (text / "transactions").mkdir(parents=True)
    shutil.copy(folder / "customers.parquet", text)
    (text / "nudge.toml").write_text(BANK.replace("*.parquet", "*.csv"))
    for name in ("2025", label(ROUTINE)):
        rows = con.read_parquet(str(folder / "transactions" / f"{name}*.parquet"))
        rows.write_csv(str(text / "transactions" / f"{name}.csv"))
    year = measure(RUN_YEAR, text)
    print(f"A 12-month backfill from one CSV of {(text / 'transactions/2025.csv').stat().st_size / 1e6:.0f} MB: {year}")
    show_stages(text, YEAR, year, most=0)
    print(f"A month from CSV: {typical(lambda: routine_month(text))}")


PARTS = {"backfill": backfill, "routine": routines, "large": large, "demo": demo, "interfaces": interfaces}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).absolute())
    parser.add_argument("--baseline", type=lambda path: Path(path).absolute())
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in args.only:
        PARTS[part](args.folder, args.baseline)
