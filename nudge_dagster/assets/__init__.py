"""The monthly assets, a module for each group."""

from nudge_dagster.assets import alerts, anomalies, features, ingest, reporting, segmentation, side_segments
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import MonthlyAsset


def monthly_assets(config: Config) -> list[MonthlyAsset]:
    """Every asset, each after those that it needs."""
    groups = (ingest, features, segmentation, side_segments, anomalies, alerts, reporting)
    assets = [asset for group in groups for asset in group.assets(config)]
    # The review queue follows the ledger at once, so that the purchases which they share needn't stay in memory.
    review = next(asset for asset in assets if asset.name == "transaction_anomalies")
    assets.remove(review)
    assets.insert([asset.name for asset in assets].index("monthly_ledger") + 1, review)
    return assets
