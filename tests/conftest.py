import os
from pathlib import Path

import pytest
from hypothesis import settings

from nudge_dagster.cli.process import tune_process

# Before the libraries load. On inputs this small, optimizing compiled loops and starting threads cost more than they
# save. Loops that were compiled like this are kept apart from those of real runs.
tune_process()
os.environ |= {"NUMBA_OPT": "1", "NUMBA_CACHE_DIR": str(Path(__file__).with_name("__pycache__") / "numba")}
os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.pop("DAGSTER_HOME", None)
os.environ.pop("NUDGE_CONFIG", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every child process would compile the packages again


@pytest.fixture(scope="session")
def quick_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dagster")
    storage = "{module: dagster._core.storage.event_log, class: InMemoryEventLogStorage}"
    logs = "{module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}"
    settings = f"event_log_storage: {storage}\ncompute_logs: {logs}\ntelemetry: {{enabled: false}}\n"
    (folder / "dagster.yaml").write_text(settings)
    return folder


@pytest.fixture(autouse=True)
def _events_in_memory(request, quick_home, monkeypatch):
    """Writing Dagster's events to SQLite would be nearly half of a small month's time."""
    if not request.node.get_closest_marker("own_instance"):
        monkeypatch.setenv("DAGSTER_HOME", str(quick_home))


@pytest.fixture(scope="session")
def con():
    from nudge_core import sql

    with sql.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("NUDGE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set NUDGE_PUBLIC_DATA to their folder")
    return folder
