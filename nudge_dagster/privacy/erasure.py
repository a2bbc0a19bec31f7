"""Removing one person from everything that nudge holds.

They go on the erasure list first, and every step can be repeated, so a `forget` that was interrupted is finished by
running it again. Stamps stay as they are: one erasure doesn't restate everyone else's history.
"""

import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from nudge_dagster.config import Project
from nudge_dagster.delivery.channels import read_export, spreadsheet_text, write_export
from nudge_dagster.pipeline.workspace import Progress, Workspace, open_workspace
from nudge_dagster.sources.staging import seal
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import put_in_place, temporary_beside
from nudge_dagster.storage.formats import read_model, write_model
from nudge_dagster.storage.warehouse import StoredFile, new_file


def forget_customer(project: Project, customer_id: str, progress: Progress) -> int:
    """Gives the number of files that held them."""
    with open_workspace(project, progress) as workspace:
        erased = ErasureList(project.records)
        erased.add(customer_id)
        _scrub_staged(workspace, erased)
        changed = sum(_scrub_month(workspace, month, erased) for month in workspace.warehouse.months())
        changed += _scrub_deliveries(workspace, erased, customer_id)
        shutil.rmtree(project.warehouse / "explained", ignore_errors=True)
        workspace.publish_views()
        workspace.warehouse.clean(grace_seconds=0)
    return changed


def _scrub_staged(workspace: Workspace, erased: ErasureList) -> None:
    for folder in workspace.staging.folder.glob("*/"):
        if staged := workspace.staging.stored(folder.name):
            seal(folder, staged, workspace.con, erased)
        else:
            shutil.rmtree(folder)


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


def _scrub_deliveries(workspace: Workspace, erased: ErasureList, customer_id: str) -> int:
    changed = 0
    for path in workspace.ledger.files():
        if erased.copy_without(workspace.con, path, temporary := temporary_beside(path)):
            put_in_place(temporary, path)
            changed += 1
    for path in workspace.project.exports.glob("alerts-*"):
        records = read_export(path)
        written = spreadsheet_text(customer_id) if path.suffix == ".csv" else customer_id
        kept = [record for record in records if record["customer_id"] != written]
        if len(kept) < len(records):
            write_export(path, kept, list(records[0]))
            changed += 1
    for folder in (workspace.ledger.folder, workspace.project.exports):
        for leftover in folder.glob(".*.tmp"):
            leftover.unlink()
    return changed
