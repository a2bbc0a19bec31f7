"""The monthly assets, a module for each group."""

from nudge_dagster.assets import (
    alerts,
    anomalies,
    cashflow,
    enrichment,
    export,
    features,
    ingest,
    recurring,
    reporting,
    review,
    segmentation,
    side_segments,
)
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import MonthlyAsset


def monthly_assets(config: Config) -> list[MonthlyAsset]:
    """Every asset, each after those that it needs."""
    groups = (
        ingest,
        enrichment,
        features,
        recurring,
        segmentation,
        side_segments,
        review,
        anomalies,
        cashflow,
        alerts,
        reporting,
    )
    assets = {asset.name: asset for group in groups for asset in group.assets(config)}
    assets |= {asset.name: asset for asset in export.assets(config, assets)}
    ordered: dict[str, MonthlyAsset] = {}

    def add(name: str) -> None:
        if name in assets and name not in ordered:
            for need in assets[name].needs:
                if not need.back:
                    add(need.asset)
            ordered[name] = assets[name]

    for name in assets:
        add(name)
    return list(ordered.values())
