"""The monthly assets, a module for each group."""

from nudge_dagster.assets import alerts, anomalies, features, ingest, reporting, segmentation, side_segments
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import MonthlyAsset


def monthly_assets(config: Config) -> list[MonthlyAsset]:
    """Every asset, each after those that it needs."""
    groups = (ingest, features, segmentation, side_segments, anomalies, alerts, reporting)
    assets = [asset for group in groups for asset in group.assets(config)]

    def take(name: str) -> MonthlyAsset:
        return assets.pop([asset.name for asset in assets].index(name))

    # The review queue follows the ledger at once, so that the purchases which they share needn't stay in memory.
    review = take("transaction_anomalies")
    assets.insert([asset.name for asset in assets].index("monthly_ledger") + 1, review)
    # The comparison waits for the slowest fit, so all that can goes before it.
    comparison = take("algorithm_comparison")
    needs_it = [any(need.asset == comparison.name for need in asset.needs) for asset in assets]
    assets.insert(needs_it.index(True), comparison)
    return assets
