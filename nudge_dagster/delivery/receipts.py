"""The warehouse's note of what `records/` held, so that losing the records is noticed before it does harm."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from nudge_core.errors import WarehouseError
from nudge_dagster.config import Project
from nudge_dagster.delivery.decisions import Decisions
from nudge_dagster.delivery.ledger import Ledger
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import write_atomically


def _receipts(project: Project) -> set[str]:
    """A name for each thing in the records. None is ever taken out of them."""
    return {
        *(f"ledger files/{path.name}" for path in Ledger(project.records).files()),
        *(f"decisions/{decision.id}" for decision in Decisions(project.records).all),
        *(f"erasures/{erased[:12]}" for erased in ErasureList(project.records).hashes),
    }


@contextmanager
def records_kept(project: Project) -> Iterator[None]:
    """Refuse if the records have lost anything, and note what they gain. The warehouse must be locked."""
    path = project.warehouse / "records.json"
    way_out = f"If there is no backup, delete {path} to go on without them."
    try:
        noted = set(json.loads(path.read_bytes())) if path.exists() else set()
    except ValueError, TypeError:
        raise WarehouseError(f"{path} is damaged. Check that {project.records} is whole, then delete it.") from None
    if lost := noted - _receipts(project):
        kinds = " and ".join(sorted({name.partition("/")[0] for name in lost}))
        raise WarehouseError(
            f"{project.records} has lost {kinds} that it had before. Without them alerts would be sent again and "
            f"erased people would return, so nothing was done. Restore the folder from a backup. {way_out}"
        )
    try:
        yield
    finally:
        if gained := _receipts(project) - noted:
            write_atomically(path, json.dumps(sorted(noted | gained)).encode())
