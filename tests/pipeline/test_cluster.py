import os
import shutil
import signal
import socket
import threading
import time

from distributed import LocalCluster

from tests.pipeline.projects import configure, contents, nudge, stored_files


def test_a_cluster_that_loses_a_worker_gives_the_single_process_result(reference, project):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        configure(project, "[scale]", f'[scale]\nshards = 2\nscheduler = "{cluster.scheduler_address}"')
        victim, before = next(iter(cluster.workers.values())).pid, stored_files(project, "*/features-*")

        def kill_midway():
            deadline = time.monotonic() + 90
            while not stored_files(project, "*/features-*") - before and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_midway, daemon=True).start()
        shutil.rmtree(project / "warehouse" / "sources")
        said = nudge(project, "run", "--month", "2025-05")
        assert "Reading 5 files on the cluster" in said
        assert "Reading transactions" not in said
        assert victim not in [worker.pid for worker in cluster.workers.values()]
    assert len(stored_files(project, "2025-05/alerts-*")) == 2
    assert contents(project) == contents(reference)


def test_an_unreachable_scheduler_is_named(project, monkeypatch):
    monkeypatch.setattr("nudge_dagster.pipeline.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        configure(project, "[scale]", f'[scale]\nscheduler = "tcp://127.0.0.1:{unused.getsockname()[1]}"')
        assert "No Dask scheduler answers at" in nudge(project, "run", "--month", "2025-05", succeeds=False)
