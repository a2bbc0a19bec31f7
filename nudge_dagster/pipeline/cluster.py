"""Running one function over shards: in this process, or on a Dask cluster that shares the warehouse folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nudge_core.errors import ClusterError

CONNECT_SECONDS = 5
WORKER_SECONDS = 60


@dataclass(frozen=True)
class Mapper:
    """`client` is a `distributed.Client`, or None to stay in this process."""

    client: Any = None

    def map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if self.client is None:
            return [task(item) for item in items]
        from distributed import KilledWorker, wait

        # A task only writes files under new names, so Dask may repeat it after losing a worker.
        futures = self.client.map(task, items, pure=False)
        try:
            while not all(future.done() for future in futures):
                try:
                    with self.client.as_current():
                        wait(futures, timeout=WORKER_SECONDS)
                except TimeoutError:
                    _require_workers(self.client)
            return self.client.gather(futures)
        except KilledWorker:
            raise ClusterError(
                "Dask workers keep dying on one shard. Give them more memory, or set more shards."
            ) from None


def _require_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise ClusterError(f"The Dask scheduler has had no workers for {WORKER_SECONDS} seconds.") from None


@contextmanager
def open_mapper(scheduler: str | None, shared: Path) -> Iterator[Mapper]:
    if scheduler is None:
        yield Mapper()
        return
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError("scale.scheduler needs Dask: install nudge with its `dask` extra.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise ClusterError(f"No Dask scheduler answers at {scheduler}. Start one, or remove scale.scheduler.") from None
    with client:
        _require_workers(client)
        if not all(client.run(Path.is_dir, shared).values()):
            raise ClusterError(
                f"A Dask worker can't see {shared.parent}. Workers must share that folder, at that path."
            )
        if others := set(client.run(version, "nudge").values()) - {version("nudge")}:
            raise ClusterError(
                f"A Dask worker runs nudge {min(others)}, and this is {version('nudge')}. Install the same."
            )
        yield Mapper(client)
