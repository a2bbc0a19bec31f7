"""Wall time and peak memory of whole processes, beside the plain pipeline on the same data.

python -m benchmarks.speed FOLDER --baseline baseline.py [--routine 2679 26790] [--backfill] [--interfaces]

Banks and their first twelve months are kept in FOLDER, so that a second run only measures.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import psutil

from benchmarks.projects import BANK
from nudge_core import sql
from nudge_core.months import label, month_range
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.storage.warehouse import Warehouse, month_folder

NUDGE = [sys.executable, "-m", "nudge_dagster"]
ROUTINE = date(2026, 1, 1)
MAX_BASELINE_CUSTOMERS = 30_000  # beyond this it needs more memory than a 24 GB machine has
FLOOR = """
import duckdb, sys
duckdb.execute(f"COPY (FROM '{sys.argv[1]}') TO '{sys.argv[2]}'")
duckdb.sql(f"SELECT count(*) FROM (SELECT sum(amount) FROM '{sys.argv[2]}' GROUP BY customer_id, category)").fetchall()
"""


@dataclass
class Measured:
    seconds: float = 0.0
    megabytes: float = 0.0
    samples: list[tuple[float, float]] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(command: list[object], folder: Path) -> Measured:
    started, result = time.time(), Measured()
    process = psutil.Popen([str(part) for part in command], cwd=folder, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        result.samples.append((time.time(), process.memory_info().rss / 1e6))
        time.sleep(0.02)
    if ended[1]:
        raise SystemExit(f"{command} failed")
    result.seconds, result.megabytes = time.time() - started, ended[2].ru_maxrss * 1024 / 1e6
    return result


def bank(root: Path, customers: int, rows: int = 126) -> Path:
    folder = root / f"bank_{customers}_{rows}"
    write_bank(folder, BankPlan(customers, months=13, seed=21, transactions_per_month=rows))
    (folder / "nudge.toml").write_text(BANK)
    return folder


def show_stages(folder: Path, months: list[date], run: Measured) -> None:
    warehouse, seconds, megabytes = Warehouse(folder / "warehouse"), {}, {}
    for month in months:
        for asset, entry in warehouse.entries(month).items():
            end, took = max(file.modified_ns for file in entry.files) / 1e9, entry.facts["seconds"]
            seconds[asset] = seconds.get(asset, 0) + took
            during = [size for moment, size in run.samples if end - took <= moment <= end + 0.02]
            megabytes[asset] = max([megabytes.get(asset, 0), *during])
    for asset in sorted(seconds, key=seconds.get, reverse=True):
        print(f"    {asset:<28}{seconds[asset]:8.2f} s {megabytes[asset]:8,.0f} MB")
    print(f"    {'start-up, staging, Dagster':<28}{run.seconds - sum(seconds.values()):8.2f} s")


def routine_month(folder: Path) -> Measured:
    """The thirteenth month's file has just arrived, so reading it is part of the time."""
    measure([*NUDGE, "run", "--to", "2025-12"], folder)
    shutil.rmtree(month_folder(folder / "warehouse", ROUTINE), ignore_errors=True)
    next((folder / "transactions").glob(f"{label(ROUTINE)}.*")).touch()
    return measure([*NUDGE, "run"], folder)


def routine(root: Path, size: str, baseline: Path | None) -> None:
    customers, _, rows = size.partition("x")
    folder = bank(root, int(customers), int(rows or 126))
    ours = routine_month(folder)
    floor = measure([sys.executable, "-c", FLOOR, f"transactions/{label(ROUTINE)}.parquet", "floor.parquet"], folder)
    print(f"A routine month, {int(customers):,} customers x {rows or 126} rows: {ours}")
    print(
        f"  {1000 * ours.seconds / int(customers):.3f} ms a customer; "
        f"{ours.seconds / floor.seconds:.1f}x the floor ({floor})"
    )
    if baseline and int(customers) <= MAX_BASELINE_CUSTOMERS:
        plain = measure([sys.executable, baseline, ".", label(ROUTINE)], folder)
        print(
            f"  baseline {plain}: {plain.seconds / ours.seconds:.1f}x as fast, "
            f"{ours.megabytes / plain.megabytes:.0%} of its memory"
        )
    show_stages(folder, [ROUTINE], ours)


def backfill(root: Path, baseline: Path | None) -> None:
    folder = bank(root, 2_679)
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    ours = measure([*NUDGE, "run", "--to", "2025-12"], folder)
    searched = Warehouse(folder / "warehouse").entries(date(2025, 12, 1))
    search = sum(entry.facts["seconds"] for asset, entry in searched.items() if asset.startswith("labels_"))
    print(f"A 12-month backfill, 2,679 customers: {ours}; the seven searches with their resamples took {search:.0f} s")
    show_stages(folder, month_range(date(2025, 1, 1), date(2025, 12, 1)), ours)
    if baseline:
        study, plain = (
            measure([sys.executable, baseline, ".", "2025-12", *more], folder) for more in (["--study"], [])
        )
        ratio = (study.seconds + 11 * plain.seconds) / ours.seconds
        print(
            f"  baseline --study {study}, routine {plain}: "
            f"the backfill is {ratio:.1f}x, the search {study.seconds / search:.1f}x"
        )


def interfaces(root: Path) -> None:
    folder = bank(root, 2_679)
    measure([*NUDGE, "run"], folder)
    for command in ("--help", "run", "check", "explain 00000007", "explain 00000007 --html"):
        print(f"nudge {command}: {measure([*NUDGE, *command.split()], folder)}")
    parquet = folder / "transactions" / f"{label(ROUTINE)}.parquet"
    aside = parquet.rename(folder / "aside.parquet")
    (folder / "nudge.toml").write_text(BANK.replace("*.parquet", "*"))
    try:
        sql.connect().sql(f"FROM {sql.literal(str(aside))}").write_csv(str(parquet.with_suffix(".csv")))
        print(f"A routine month from CSV, 2,679 customers: {routine_month(folder)}")
    finally:
        parquet.with_suffix(".csv").unlink()
        aside.rename(parquet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--baseline", type=lambda path: Path(path).absolute())
    parser.add_argument("--routine", nargs="*", default=["2679", "26790"], help="CUSTOMERS, or CUSTOMERSxROWS")
    parser.add_argument("--backfill", action="store_true")
    parser.add_argument("--interfaces", action="store_true")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if args.backfill:
        backfill(args.folder.absolute(), args.baseline)
    for size in args.routine:
        routine(args.folder.absolute(), size, args.baseline)
    if args.interfaces:
        interfaces(args.folder.absolute())
