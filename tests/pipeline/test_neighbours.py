import shutil

import dagster as dg
import pytest

from tests.pipeline import neighbours
from tests.pipeline.projects import rows


@pytest.mark.parametrize("executor", ["in_process", "multiprocess"])
def test_a_users_assets_and_checks_run_in_one_job_with_ours(reference, project, executor, tmp_path, monkeypatch):
    (project / "later").mkdir()
    shutil.move(project / "transactions" / "2025-05.parquet", project / "later")
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    shutil.rmtree(project / "warehouse" / "sources")
    monkeypatch.setenv("NEIGHBOUR", str(project))
    settings = (
        {"start_method": {"forkserver": {"preload_modules": [neighbours.__name__]}}} if executor[0] == "m" else {}
    )
    with (
        dg.instance_for_test(temp_dir=str(tmp_path)) as instance,
        dg.execute_job(
            dg.reconstructable(neighbours.job),
            instance,
            run_config={"execution": {"config": {executor: settings}}},
            tags={"dagster/partition": "2025-05-01"},
        ) as result,
    ):
        assert result.success
    ((expected,),) = rows(reference, "SELECT count(*) FROM transactions WHERE month = '2025-05-01'")
    made = {event.asset_key.path[-1]: event.materialization for event in result.get_asset_materialization_events()}
    assert list(made)[:3] == ["export", "rejected_rows", "transactions"]
    assert [made[name].metadata["rows"].value for name in ("as_frame", "by_query")] == [expected, expected]
    assert ("has_income", True) in [(check.check_name, check.passed) for check in result.get_asset_check_evaluations()]
