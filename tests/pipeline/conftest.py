import os
import shutil

import pytest
from filelock import FileLock

from tests.pipeline.projects import new_bank, nudge


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """Five months made by one backfill, once for all workers. Tests only read it."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "reference"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            nudge(new_bank(folder), "run")
    return folder


@pytest.fixture
def project(reference, tmp_path):
    """A copy of the reference to change, at an awkward path."""
    return shutil.copytree(reference, tmp_path / "it's [a] bank", ignore=shutil.ignore_patterns("nudge.duckdb"))
