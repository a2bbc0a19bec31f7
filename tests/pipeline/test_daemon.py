import shutil

import pytest

from tests.pipeline.daemon import REPOSITORY, serve, wait_until
from tests.pipeline.projects import contents


@pytest.mark.daemon
@pytest.mark.own_instance
def test_backfills_the_schedule_and_the_sensor_on_a_real_daemon(reference, project, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for month in ("2025-03", "2025-04", "2025-05"):
        shutil.rmtree(project / "warehouse" / "months" / month)
    with serve(project) as daemon:
        assets = [{"path": [name]} for name in ("rejected_rows", "transactions", "customers")]
        assert daemon.backfill([4, 3], assetSelection=assets) == ("COMPLETED_SUCCESS", [(3, True), (4, True)])
        job = {"partitionSetName": "monthly_alerts_partition_set", "repositorySelector": REPOSITORY}
        assert daemon.backfill([4, 3], selector=job) == ("COMPLETED_SUCCESS", [(3, True), (4, True)])

        april = project / "transactions" / "2025-04.parquet"
        whole = april.read_bytes()
        april.write_bytes(whole[:-50])
        daemon.start("sensor", "source_files_sensor")
        assert daemon.finished("dagster/sensor_name", 1) == [(4, False)]
        assert daemon.red("transactions") == [("2025-04", "2025-04")]
        april.write_bytes(whole)
        assert daemon.finished("dagster/sensor_name", 3) == [(4, False), (4, True), (5, True)]
        assert (daemon.red("transactions"), daemon.red("outbox")) == ([], [])

        # Once its cursor has moved, the sensor leaves a lost month to the schedule.
        wait_until(lambda: any(state.instigator_data.cursor for state in daemon.instance.all_instigator_state()))
        shutil.rmtree(project / "warehouse" / "months" / "2025-05")
        daemon.start("schedule", "monthly_schedule")
        assert daemon.finished("dagster/schedule_name", 1) == [(5, True)]
    assert contents(project) == contents(reference)
