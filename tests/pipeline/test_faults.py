"""Real processes that die, collide and run out of room."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import dagster as dg
import duckdb
import pytest

from benchmarks.projects import materialize
from tests.pipeline.projects import configure, contents, nudge, start, stored_files


@pytest.mark.own_instance
def test_killed_at_random_points_and_run_again_equals_an_undisturbed_run(reference, project):
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    delays = random.Random(0)
    for _ in range(2):
        with start(project, "run", env={**os.environ, "TZ": "Pacific/Kiritimati"}) as process:
            for line in process.stdout:
                if line.startswith("Making"):
                    time.sleep(delays.uniform(0.2, 0.9))
                    process.kill()
        assert process.returncode == -signal.SIGKILL
    nudge(project, "run")
    with dg.DagsterInstance.from_config(str(project / ".dagster")) as instance:
        assert all(run.is_finished for run in instance.get_runs())
    assert contents(project) == contents(reference)
    assert len(stored_files(project, "*/*")) == len(stored_files(reference, "*/*"))


@pytest.mark.own_instance
def test_runs_at_once_beside_an_analysts_open_connection(reference, project):
    configure(project, "keep_superseded_minutes = 0", "")
    nudge(project, "run")
    with duckdb.connect(project / "warehouse" / "nudge.duckdb") as analyst:
        expected = analyst.sql("SELECT count(*) FROM alerts").fetchall()
        runs = [start(project, "run", "--month", month) for month in ("2025-05", "2025-04")]
        while any(run.poll() is None for run in runs):
            assert analyst.sql("SELECT count(*) FROM alerts").fetchall() == expected
            time.sleep(0.3)
    assert [(run.returncode, "Traceback" in run.communicate()[0]) for run in runs] == [(0, False)] * 2
    assert contents(project) == contents(reference)


def test_a_full_disk_loses_nothing(reference, project, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        shutil.move(project / "warehouse", disk)
        (project / "warehouse").symlink_to(disk / "warehouse")
        nudge(project, "run")
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 60_000))
        with start(project, "run", "--month", "2025-05") as process:
            said = process.stdout.read()
        assert (process.returncode, "The disk is full" in said, "Traceback" in said) == (1, True, False), said
        assert contents(project) == contents(reference)
        (disk / "filler").unlink()
        nudge(project, "run", "--month", "2025-05")
        assert contents(project) == contents(reference)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_moved_folder_gets_new_views_without_remaking_anything(reference, project, tmp_path):
    nudge(project, "run")
    moved = project.rename(tmp_path / "elsewhere")
    assert "up to date" in nudge(moved, "run")
    assert contents(moved) == contents(reference)


def test_a_damaged_file_is_named_and_rebuilt(reference, project):
    (path,) = stored_files(project, "2025-04/series-*.parquet")
    path.write_bytes(path.read_bytes()[:999] + b"?" + path.read_bytes()[1000:])
    assert f"{path.name} is damaged" in nudge(project, "explain", "00000001", succeeds=False)
    nudge(project, "run")
    assert contents(project) == contents(reference)


def test_damage_to_rows_that_are_stored_once_is_mended_from_their_file(reference, project):
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    materialize(project, ["transactions"])
    (path,) = stored_files(project, "2025-05/transactions-*.parquet")
    assert path.stat().st_nlink == 2
    path.write_bytes(path.read_bytes()[:-99])
    materialize(project, ["transactions"])
    assert contents(project)["transactions"] == contents(reference)["transactions"]


def test_a_newer_format_is_refused_by_name_and_left_alone(project):
    manifest = project / "warehouse" / "months" / "2025-02" / "manifest.json"
    manifest.write_text(json.dumps({"format": 99}))
    before = stored_files(project)
    assert "format version 99" in nudge(project, "run", succeeds=False)
    assert stored_files(project) == before
