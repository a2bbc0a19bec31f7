"""A project that is open for work: its warehouse locked, its sources staged on demand."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from nudge_core import sql
from nudge_core.enrichment.settings import Override
from nudge_core.errors import WarehouseError
from nudge_dagster.config import Project
from nudge_dagster.delivery.ledger import Ledger
from nudge_dagster.delivery.receipts import records_kept
from nudge_dagster.delivery.standing import Standing
from nudge_dagster.pipeline.cluster import Mapper, open_mapper
from nudge_dagster.sources.catalog import Staged
from nudge_dagster.sources.overrides import read_overrides
from nudge_dagster.sources.parsing import SourceFile
from nudge_dagster.sources.staging import Staging
from nudge_dagster.storage.engine import open_engine
from nudge_dagster.storage.views import publish_views
from nudge_dagster.storage.warehouse import Warehouse

Progress = Callable[[str], None]


def _stage_alone(scratch: Path, file: SourceFile) -> Staged | None:
    """None if it fails, as it would on a worker that doesn't see the sources."""
    with open_engine(scratch, file.project.config.scale.memory_limit) as con:
        staged = file.stage(con)
    return None if staged.error else staged


class Workspace:
    def __init__(
        self,
        project: Project,
        warehouse: Warehouse,
        resources: ExitStack,
        progress: Progress,
        trial: Path | None = None,
    ) -> None:
        self.project, self.config, self.warehouse, self.progress = project, project.config, warehouse, progress
        self._resources = resources
        self.con = resources.enter_context(open_engine(trial or warehouse.scratch, self.config.scale.memory_limit))
        self.staging = Staging(project, self.con, warehouse, progress, self._on_cluster, trial and trial / "sources")
        self.ledger = Ledger(project.records)
        self.standing = Standing(project, self.con)
        self.splits: dict[str, tuple[object, dict[tuple[int, int], list[Path]]]] = {}

    @cached_property
    def overrides(self) -> tuple[Override, ...]:
        return read_overrides(self.con, self.project)

    @cached_property
    def mapper(self) -> Mapper:
        return self._resources.enter_context(open_mapper(self.config.scale.scheduler, self.warehouse.scratch))

    def _on_cluster(self, files: list[SourceFile]) -> list[Staged | None]:
        """One file is parsed sooner here, where DuckDB has all the cores."""
        if self.config.scale.scheduler is None or self.staging.trial or len(files) < 2:
            return [None] * len(files)
        mapper = self.mapper  # an unreachable scheduler is named first
        self.progress(f"Reading {len(files)} files on the cluster")
        return mapper.map(partial(_stage_alone, self.warehouse.scratch), files)

    def publish_views(self) -> None:
        publish_views(self.con, self.warehouse, self.ledger.files())


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    """Say in a sentence that the disk is full, or refuses us."""
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.OutOfMemoryException) as error:
        is_full = getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error)
        cause = "The disk is full" if is_full else sql.brief(error).rstrip(".")
        raise WarehouseError(f"{cause}. What {folder} held before is intact; mend the cause and run again.") from None


@contextmanager
def open_workspace(project: Project, progress: Progress = lambda _: None) -> Iterator[Workspace]:
    """On leaving, whether the work failed or not, the views show what was published and old files are cleared."""
    warehouse = Warehouse(project.warehouse)
    with storage_errors(project.warehouse), ExitStack() as resources:
        resources.enter_context(warehouse.locked(lambda: progress("Waiting for another run to finish")))
        resources.enter_context(records_kept(project))
        workspace = Workspace(project, warehouse, resources, progress)
        try:
            yield workspace
            workspace.staging.drop_restated()
        finally:
            workspace.publish_views()
            warehouse.publish_reports()
            warehouse.clean(60 * project.config.scale.keep_superseded_minutes)


@contextmanager
def preview_workspace(project: Project) -> Iterator[Workspace]:
    """For looking ahead. It takes no lock and leaves the warehouse as it is: new files go to a temporary folder."""
    with ExitStack() as resources:
        trial = Path(resources.enter_context(TemporaryDirectory(prefix="nudge-")))
        yield Workspace(project, Warehouse(project.warehouse), resources, lambda _: None, trial)
