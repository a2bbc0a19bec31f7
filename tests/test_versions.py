"""An asset's version changes with its logic, and with nothing else."""

import shutil

import pytest

from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import Config
from nudge_dagster.versions import PACKAGES, ROOT, logic_version

ASSETS = monthly_assets(Config(start_month="2025-01", transactions={"path": "x"}))


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("nudge_core/features/rfm.py", "AS recency_days", "+ 1 AS recency_days", {"rfm", "fingerprints"}),
        ("nudge_core/features/rfm.py", "Recency counts", "Recency  counts", set()),
        ("nudge_core/features/rfm.py", "\ndef rfm(", "\n# a remark\ndef rfm(", set()),
        ("nudge_core/segmentation/algorithms/hdbscan_umap.py", "EPOCHS = ", "EPOCHS = 1 + ", {"labels_hdbscan"}),
        ("nudge_core/alerts/rule_sets/paper.toml", "3.5", "3.6", {"alerts"}),
    ],
)
def test_a_change_gives_new_versions_to_exactly_the_assets_that_reach_it(file, old, new, expected, tmp_path):
    versions = {asset.name: asset.version for asset in ASSETS}
    for package in PACKAGES:  # with the versions that they remember
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc", "*.nb?"))
    text = (tmp_path / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new))
    changed = {
        asset.name for asset in ASSETS if logic_version(asset.make, *asset.logic, root=tmp_path) != versions[asset.name]
    }
    assert changed - {"outbox", "report"} == expected
