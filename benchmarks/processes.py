"""Wall time and peak memory of whole processes, and of the assets that a run made."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import count, takewhile
from pathlib import Path
from statistics import median

import psutil

from nudge_dagster.storage.warehouse import Warehouse


@dataclass
class Measured:
    seconds: float = 0.0
    megabytes: float = 0.0
    samples: list[tuple[float, float]] = field(default_factory=list)
    processor_seconds: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(command: Sequence[object], folder: Path) -> Measured:
    """Memory is the resident size with that of any children, read fifty times a second."""
    started, result = time.time(), Measured()
    process = psutil.Popen([str(part) for part in command], cwd=folder, stdout=subprocess.DEVNULL)
    for tick in takewhile(lambda _: process.poll() is None, count()):
        size = 0
        with suppress(psutil.NoSuchProcess):
            if tick % 25 == 0:
                members, result.processor_seconds = [process, *process.children()], sum(process.cpu_times()[:2])
        for member in members:
            with suppress(psutil.NoSuchProcess):
                size += member.memory_info().rss
        result.samples.append((time.time(), size / 1e6))
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    result.seconds, result.megabytes = time.time() - started, max(size for _, size in result.samples)
    return result


def typical(run: Callable[[], Measured]) -> Measured:
    """The median time and highest peak of three runs, or one run if it takes a minute. The samples are the last's."""
    if (first := run()).seconds > 60:
        return first
    runs = [first, run(), run()]
    return Measured(median(each.seconds for each in runs), max(each.megabytes for each in runs), runs[-1].samples)


def show_stages(folder: Path, months: Sequence[date], run: Measured, most: int = 12) -> None:
    warehouse, seconds, megabytes, began = Warehouse(folder / "warehouse"), {}, {}, time.time()
    for month in months:
        for asset, entry in warehouse.entries(month).items():
            end, took = max(file.modified_ns for file in entry.files) / 1e9, entry.facts["seconds"]
            seconds[asset] = seconds.get(asset, 0) + took
            if end > run.samples[0][0]:  # an asset that was skipped shares an earlier run's files
                began = min(began, end - took)
            during = [size for moment, size in run.samples if end - took <= moment <= end + 0.02]
            megabytes[asset] = max([megabytes.get(asset, 0), *during])
    start = max(size for moment, size in run.samples if moment <= began)
    print(f"    {'start-up and reading files':<28}{began - run.samples[0][0]:8.2f} s {start:8,.0f} MB")
    ranked = sorted(seconds, key=seconds.get, reverse=True)
    for asset in ranked[:most]:
        print(f"    {asset:<28}{seconds[asset]:8.2f} s {megabytes[asset]:8,.0f} MB")
    print(f"    {f'{len(ranked[most:])} other assets':<28}{sum(seconds[asset] for asset in ranked[most:]):8.2f} s")
