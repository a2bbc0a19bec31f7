"""`nudge.toml`, and the folders that follow from where it is."""

import os
import tomllib
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator, model_validator

from nudge_core.alerts.messages import Catalog, load_catalogs
from nudge_core.alerts.rules import Rule, load_rules
from nudge_core.alerts.settings import AlertSettings
from nudge_core.anomalies.detectors import AnomalySettings
from nudge_core.anomalies.review import ReviewSettings
from nudge_core.cashflow.settings import CashflowSettings
from nudge_core.enrichment.settings import EnrichmentSettings
from nudge_core.errors import ConfigError
from nudge_core.ingest.categories import named_subcategories
from nudge_core.ingest.feed import FeedSettings
from nudge_core.ingest.mapping import CustomerSource, TransactionSource, Zoned
from nudge_core.months import month_range, shift
from nudge_core.segmentation.settings import SegmentationSettings, SideSegmentation
from nudge_core.settings import Month, Settings, explain_invalid, require_known
from nudge_core.taxonomy import SUBCATEGORIES, Taxonomy
from nudge_dagster.delivery.settings import DeliverySettings
from nudge_dagster.storage.destination import Destination


class ReportSettings(Settings):
    show_customer_ids: bool = False


class ScaleSettings(Settings):
    shards: int | None = Field(None, ge=1, le=4096)
    scheduler: str | None = None
    memory_limit: str = Field("2GB", pattern=r"^\d+(\.\d+)? ?[MG]i?B$")
    keep_superseded_minutes: float = Field(60, ge=0)


class Config(Zoned):
    start_month: Month
    end_month: Month | None = None
    window_months: int = Field(12, ge=1, le=60)
    sample_size: int = Field(5_000, ge=100)
    seed: int = Field(0, ge=0, lt=2**31)
    transactions: tuple[TransactionSource, ...] = Field(min_length=1)
    customers: CustomerSource | None = None
    taxonomy: Taxonomy = Field(default_factory=Taxonomy)
    feed: FeedSettings = Field(default_factory=FeedSettings)
    enrichment: EnrichmentSettings = Field(default_factory=EnrichmentSettings)
    segmentation: SegmentationSettings = Field(default_factory=SegmentationSettings)
    rfm: SideSegmentation = Field(default_factory=SideSegmentation)
    lifestyle: SideSegmentation = Field(default_factory=SideSegmentation)
    anomalies: AnomalySettings = Field(default_factory=AnomalySettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    cashflow: CashflowSettings = Field(default_factory=CashflowSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    delivery: DeliverySettings = Field(default_factory=DeliverySettings)
    destination: Destination | None = None
    report: ReportSettings = Field(default_factory=ReportSettings)
    scale: ScaleSettings = Field(default_factory=ScaleSettings)

    @model_validator(mode="before")
    @classmethod
    def _scale_as_the_rules_do(cls, data: Any) -> Any:
        """The paper's rules come with the paper's scaling, unless another is named."""
        alerts, segmentation = data.get("alerts"), data.get("segmentation", {})
        if isinstance(alerts, dict) and isinstance(segmentation, dict) and alerts.get("rule_set") == "paper":
            return {**data, "segmentation": {"scaling": "paper", **segmentation}}
        return data

    @field_validator("transactions", mode="before")
    @classmethod
    def _number_the_feeds(cls, feeds: Any) -> Any:
        """`[transactions]` is one feed. One without a name is called by its place."""
        listed = feeds if isinstance(feeds, list | tuple) else [feeds]
        return [{"name": str(n), **feed} if isinstance(feed, dict) else feed for n, feed in enumerate(listed, start=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end_month and self.end_month < self.start_month:
            raise ValueError("end_month is before start_month")
        for feed in self.transactions:
            require_known("category", (c.partition(".")[0] for c in feed.categories.values()), self.taxonomy.categories)
            require_known("subcategory", named_subcategories(feed.categories).values(), SUBCATEGORIES)
        return self


@dataclass(frozen=True)
class Project:
    """A checked configuration and where it lives."""

    path: Path
    config: Config
    rules: tuple[Rule, ...]
    catalogs: dict[str, Catalog]

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse"

    @property
    def records(self) -> Path:
        """What can't be recomputed, so it stays when the warehouse is deleted: the ledger and the erasure list."""
        return self.root / "records"

    @property
    def exports(self) -> Path:
        return self.root / "deliveries"

    @property
    def side_files(self) -> list[str]:
        """The files beside the sources that results depend on."""
        return [location for location in (self.config.alerts.opt_outs, self.config.enrichment.overrides) if location]

    @cached_property
    def calendar(self) -> list[date]:
        """The months from the start that have ended, on the bank's clock."""
        today = datetime.now(ZoneInfo(self.config.timezone or "UTC")).date()
        ended = shift(today, -1)
        return month_range(self.config.start_month, min(ended, self.config.end_month or ended))


def find_config(path: str | Path | None = None) -> Path:
    return Path(path or os.environ.get("NUDGE_CONFIG") or "nudge.toml").expanduser().absolute()


def load_project(path: str | Path | None = None) -> Project:
    """Read and check `path`, else `$NUDGE_CONFIG`, else `./nudge.toml`."""
    file = find_config(path)
    file = file / "nudge.toml" if file.is_dir() else file
    if not file.is_file():
        raise ConfigError(f"There is no {file}. Make one with `nudge init DIR` or `nudge demo`, or pass --config.")
    try:
        config = Config(**tomllib.loads(file.read_text("utf-8-sig")))
        rules = load_rules(config.alerts, config.taxonomy)
        return Project(file.parent.resolve() / file.name, config, tuple(rules), load_catalogs(config.alerts, rules))
    except ValidationError as error:
        raise ConfigError(f"{file.name}: {explain_invalid(error)}") from None
    except ValueError as error:
        raise ConfigError(f"{file.name}: {error}") from None
