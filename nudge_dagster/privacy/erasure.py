"""Removing one person from everything that nudge holds.

They go on the erasure list first, and every step can be repeated, so a `forget` that was interrupted is finished by
running it again. Stamps stay as they are: one erasure doesn't restate everyone else's history.
"""

import csv
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nudge_core.alerts.ids import resolve_ids
from nudge_core.errors import ConfigError, WarehouseError
from nudge_dagster.config import Project
from nudge_dagster.delivery.exports import plain_text, read_export, write_export
from nudge_dagster.delivery.ledger import INTENT
from nudge_dagster.pipeline.workspace import Progress, Workspace, open_workspace
from nudge_dagster.storage.destination import erase_from
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import parquet_scan, put_in_place, temporary_beside
from nudge_dagster.storage.formats import read_model, write_model
from nudge_dagster.storage.warehouse import StoredFile, new_file

LONGEST_ID = 24


def forget_customer(project: Project, customer_id: str, progress: Progress) -> int:
    """Gives the number of files that held them. If an export can't be cleared, all the rest is done first."""
    with open_workspace(project, progress) as workspace:
        erased = ErasureList(project.records)
        if customer_id not in erased:
            erased.add(*_spellings(workspace, customer_id))
        workspace.staging.erase(erased)
        changed = sum(_scrub_month(workspace, month, erased) for month in workspace.warehouse.months())
        changed += _scrub_ledger(workspace, erased) + workspace.standing.decisions.erase(erased)
        exports, uncleared = _scrub_exports(project.exports, erased)
        shutil.rmtree(project.warehouse / "explained", ignore_errors=True)
        workspace.publish_views()
        workspace.warehouse.clean(grace_seconds=0)
        if project.config.destination:  # last, so that a database that is down stops nothing else
            erase_from(project.config.destination, erased)
    if uncleared:
        raise WarehouseError(
            f"Erased from {changed + exports} files, and left out of every later read. But these may still hold the "
            "customer, since they can't be rewritten as nudge's exports. Unpack or delete them, and run this again:"
            + "".join(f"\n  {path}" for path in uncleared)
        )
    return changed + exports


def _spellings(workspace: Workspace, given: str) -> list[str]:
    """The ids to erase for one that may have lost its leading zeros."""
    if not (given.isascii() and given.isdigit()):
        return [given]
    warehouse = workspace.warehouse
    paths = workspace.ledger.files() + [
        warehouse.path(month, file)
        for month in warehouse.months()
        if (entry := warehouse.entries(month).get("customers")) and not warehouse.damaged(month, entry)
        for file in entry.files
        if file.part == "customers"
    ]
    found = []
    if paths:
        known = workspace.con.sql(f"SELECT customer_id FROM {parquet_scan(paths)}")
        found = resolve_ids(workspace.con, pa.table({"customer_id": [given]}), known)["customer_id"].to_pylist()
    if given in found:
        return [given]
    if len(found) > 1:
        raise ConfigError(f"There is no customer {given}, but there are {' and '.join(found)}. Give the whole id.")
    if found:
        workspace.progress(f"There is no customer {given}; erasing {found[0]}, the same id but for leading zeros.")
    # Someone whom nudge hasn't seen yet may come with any number of zeros.
    return [given, *(found or (given.zfill(digits) for digits in range(len(given), LONGEST_ID + 1)))]


def _scrub_month(workspace: Workspace, month: date, erased: ErasureList) -> int:
    warehouse, changed = workspace.warehouse, 0
    # A report may quote their message or plot their point, and a damaged file can't be searched. `nudge run` makes
    # both again.
    warehouse.report(month).unlink(missing_ok=True)
    for asset, entry in warehouse.entries(month).items():
        if asset == "report" or warehouse.damaged(month, entry):
            warehouse.publish(month, asset, None)
            continue
        files = [_scrub_file(workspace, month, file, erased) for file in entry.files]
        if files != entry.files:
            changed += sum(new != old for new, old in zip(files, entry.files, strict=True))
            warehouse.publish(month, asset, replace(entry, files=files))
    return changed


def _scrub_file(workspace: Workspace, month: date, file: StoredFile, erased: ErasureList) -> StoredFile:
    source = workspace.warehouse.path(month, file)
    target = new_file(workspace.warehouse.root, month, file.part, source.suffix)
    if source.suffix == ".parquet" and erased.copy_without(workspace.con, source, target):
        return StoredFile.of(file.part, target, pq.read_metadata(target).num_rows, file.buckets)
    if source.suffix == ".npz" and _copy_model_without(source, target, erased):
        return StoredFile.of(file.part, target)
    return file


def _copy_model_without(source: Path, target: Path, erased: ErasureList) -> bool:
    model = read_model(source)
    sample = model.get("clustering", {}).get("fitted", {}).get("sample", {})
    keep = np.array([customer_id not in erased for customer_id in sample.get("ids", [])], dtype=bool)
    if keep.all():
        return False
    sample.update({key: values[keep] for key, values in sample.items()})
    write_model(target, model)
    return True


def _scrub_ledger(workspace: Workspace, erased: ErasureList) -> int:
    ledger, changed = workspace.ledger, 0
    for path in [*ledger.files(), *ledger.files(suffix=INTENT)]:
        if erased.copy_without(workspace.con, path, temporary := temporary_beside(path)):
            put_in_place(temporary, path)
            changed += 1
    for leftover in ledger.folder.glob(".*.tmp"):
        leftover.unlink()
    return changed


def _scrub_exports(folder: Path, erased: ErasureList) -> tuple[int, list[Path]]:
    """Gives the number of exports that held them, and the files that couldn't be searched or rewritten."""
    changed, uncleared = 0, []
    for leftover in folder.glob(".*.tmp"):
        leftover.unlink()
    for path in sorted(path for path in folder.rglob("[!.]*") if path.is_file()):
        try:
            records = read_export(path)
            ids = [record["customer_id"] for record in records]
            ids = list(map(plain_text, ids)) if path.suffix == ".csv" else ids
            kept = [record for record, who in zip(records, ids, strict=True) if who not in erased]
            if len(kept) < len(records):
                write_export(path, kept, list(records[0]))
                changed += 1
        except OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error:
            uncleared.append(path)
    return changed, uncleared
