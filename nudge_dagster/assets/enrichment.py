"""`transactions` to `enriched_transactions`, which everything after it reads."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import feather

from nudge_core.enrichment import categories, coverage, directory, summary
from nudge_core.enrichment.month import Month, read_month
from nudge_core.enrichment.own_names import known_names
from nudge_core.enrichment.payments import LOOK_BACK_MONTHS
from nudge_core.enrichment.preambles import CUSTOMERS, Preambles, learn_preambles
from nudge_core.enrichment.stage import Knowledge, enrich
from nudge_core.enrichment.text_model import shipped_model
from nudge_core.enrichment.texts import Texts
from nudge_core.features.entries import code_entries
from nudge_core.ingest.customers import respelled_attributes
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS
from nudge_core.months import label
from nudge_core.numeric.arrays import Model
from nudge_core.numeric.threads import in_threads
from nudge_core.reporting import charts
from nudge_core.segmentation.schedule import Step
from nudge_dagster.assets.fitting import plan_side_fit, side_settings
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Check, Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader, StoredColumns
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.sources.staging import digests_until
from nudge_dagster.storage.files import parquet_scan

NAME = "enriched_transactions"
WORDING = "bank_wording"
USUAL_MONTHS = 3
MIN_ROWS = 200  # of spending, below which a share says little


class _ReadOnce(dict[str, pa.ChunkedArray]):
    """Columns that are read when first asked for, and then kept until they are written again."""

    def __init__(self, stored: StoredColumns) -> None:
        self._stored = stored

    def __missing__(self, column: str) -> pa.ChunkedArray:
        return self.setdefault(column, self._stored[column])


@dataclass(frozen=True)
class _Months:
    """Each shard's rows, first to learn from and then to enrich. A lone shard stays in memory in between.

    Others are read again, but for their texts, which take longest and so wait in `folder`.
    """

    config: Config
    preambles: Preambles
    folder: Path

    def _read(self, shard: Reader, texts: Texts | None = None) -> Month:
        entries = code_entries(_ReadOnce(shard.columns("transactions")), self.config.taxonomy)
        return read_month(entries, self.config.taxonomy, self.preambles, self.config.transactions, texts)

    def _paths(self, shard: Reader) -> list[Path]:
        return [self.folder / f"{shard.buckets[0]}-{part}.arrow" for part in ("rows", "texts")]

    def first(self, shard: Reader) -> Month:
        if shard.is_unsharded:
            return shard.cached(self.folder, lambda: self._read(shard))
        rows = self._read(shard)
        for table, path in zip(rows.texts.to_arrow(), self._paths(shard), strict=True):
            feather.write_feather(table, path)
        return rows

    def again(self, shard: Reader) -> Month:
        if not shard.is_unsharded:
            return self._read(shard, Texts.from_arrow(*map(feather.read_table, self._paths(shard))))
        rows = self.first(shard)
        shard.forget(self.folder)
        return rows


def _preambles(draft: Draft) -> Preambles:
    earlier = Preambles(dict(draft.earlier_model(WORDING).get("preambles", np.empty(0)).tolist()))
    few = draft.first(CUSTOMERS / max(draft.facts_of("transactions")["volume"]["customers"], 1))
    learned = learn_preambles(few.columns("transactions"), earlier)
    draft.save_model({"preambles": np.array(list(learned.meanings.items()), str)}, WORDING, learned == earlier)
    return learned


def _names(draft: Draft) -> pa.Table | None:
    """Straight from the customers' files, so that no table has them."""
    staging = draft.workspace.staging
    paths = [path for file in staging.customers if "name" in file.how for path in staging.paths(file)]
    if not paths:
        return None
    attributes = draft.con.sql(f"SELECT customer_id, as_of, name FROM {parquet_scan(paths)}")
    respelled = respelled_attributes(draft.con, attributes, draft.everyone.table("transactions"))
    return known_names(draft.con, attributes.union(draft.con.from_arrow(respelled)), draft.month)


def _own_model(draft: Draft, known: directory.Directory, is_wanted: bool) -> Model:
    """Fitted in months when other models are, if it would have much more to learn from or the last fit is old."""
    earlier, taught = draft.earlier_model(), categories.examples(known, draft.config.taxonomy)
    growth, customers = categories.growth(taught, earlier), draft.facts_of("transactions")["volume"]["customers"]
    is_urgent = is_wanted and growth >= categories.GROWTH_FOR_AN_EARLY_FIT
    plan = plan_side_fit(draft, earlier, None, customers, has_drifted=is_urgent)
    model = {"text": {}, **earlier, "plan": plan}
    if is_wanted and plan["step"] != Step.ASSIGN and (growth >= categories.GROWTH_FOR_A_FIT or plan["window_is_full"]):
        model |= categories.fit_model(taught, draft.config.seed)
    draft.save_model(model)
    return model


def _learn(draft: Draft, months: _Months) -> tuple[Knowledge, Facts]:
    month, before = draft.month, draft.facts_of(NAME, back=1)

    def look(shard: Reader) -> tuple[pa.Table, dict[str, int], bool, tuple[int, int]]:
        rows = months.first(shard)
        return (
            directory.witnesses(shard.con, rows, month),
            coverage.stream_sizes(rows),
            rows.has_open_text,
            rows.credits,
        )

    seen, sizes, has_open_text, credits = zip(*draft.each_shard(look), strict=True)
    evidence = directory.remember(draft.con, pa.concat_tables(seen), draft.everyone.earlier("merchant_evidence"), month)
    draft.save(merchant_evidence=evidence)
    known = directory.open_directory(draft.con, evidence)
    model = _own_model(draft, known, any(has_open_text))
    streams = coverage.follow_streams(
        sum(map(Counter, sizes), Counter()), before.get("feed_customers", {}), before.get("feed_months_missed", {})
    )
    facts = {
        "step": model["plan"]["step"],
        "merchants": len(known.merchants),
        "merchants_learned": int((known.merchants.learned != "").sum()),
        "preambles_learned": len(months.preambles.meanings),
        "has_own_model": bool(model["text"]),
        "feed_customers": streams.usual,
        "feed_months_missed": streams.missed,
    }
    labelled, others = map(sum, zip(*credits, strict=True))
    models = model["text"], shipped_model()
    return Knowledge(month, known, models, streams, (labelled, others), draft.workspace.overrides), facts


def _enrich(draft: Draft, months: _Months) -> Facts:
    (knowledge, facts), names = _learn(draft, months), _names(draft)

    def make(shard: Reader) -> Tables:
        rows, backs = months.again(shard), range(1, LOOK_BACK_MONTHS + 1)
        recent = [shard.table("notable_payments", back) for back in backs if shard.has("notable_payments", back)]
        notable = recent[0].union(recent[-1]) if len(recent) > 1 else next(iter(recent), None)
        made = enrich(shard.con, rows, knowledge, names, notable, shard.earlier("feed_coverage"))
        read = in_threads(rows.entries.source.__getitem__, TRANSACTION_COLUMNS)
        kept = dict(zip(TRANSACTION_COLUMNS, read, strict=True))
        # A dictionary is written whole with each group of rows, and this one is nearly as long as they are.
        if len(rows.description.labels):
            kept["description"] = kept["description"].cast(pa.string())
        return {NAME: pa.table(kept | made.columns), **made.tables}

    draft.save_shards(make)
    return facts


def _enriched_transactions(draft: Draft) -> Facts:
    with TemporaryDirectory(dir=draft.workspace.warehouse.scratch) as folder:
        facts = _enrich(draft, _Months(draft.config, _preambles(draft), Path(folder)))
    draft.combine("category_coverage", summary.TOTAL_COVERAGE)
    draft.combine("unclassified_merchants", summary.LARGEST_UNCLASSIFIED)
    counts = dict(draft.everyone.table("category_coverage").project("source, transactions").fetchall())
    total = sum(counts.values())
    draft.save_plot("coverage", lambda: charts.ranking("Spending rows, by how the category is known", counts))
    return facts | {
        "spending_rows": total,
        "coverage": round(1 - counts.get(summary.UNKNOWN, 0) / total, 4) if total else None,
        "coverage_by_source": {source: round(count / total, 4) for source, count in counts.items()},
    }


def _coverage_fall(draft: Draft) -> str | None:
    earlier = [draft.facts_of(NAME, back).get("coverage") for back in range(1, USUAL_MONTHS + 1)]
    shares, now = [share for share in earlier if share is not None], draft.facts["coverage"]
    if not shares or draft.facts["spending_rows"] < MIN_ROWS:
        return None
    if median(shares) - now <= draft.config.enrichment.max_coverage_fall:
        return None
    return (
        f"{now:.0%} of the spending rows of {label(draft.month)} have a category, where {median(shares):.0%} are "
        "usual. See whether a feed lost a column or changed its wording. The report lists the largest unclassified "
        "merchants."
    )


def _missing_feeds(draft: Draft) -> str | None:
    missed = [stream.partition(":") for stream in draft.facts["feed_months_missed"]]
    named = " and ".join(f"the {instrument} rows of feed {feed}" for instrument, _, feed in missed)
    return f"{label(draft.month)} lacks {named}. Their customers' spending isn't judged." if missed else None


def _settings(workspace: Workspace, month: date) -> object:
    config = workspace.config
    names = config.customers, digests_until(workspace.staging.customers, month)
    return side_settings(config, month, config.enrichment.max_coverage_fall, workspace.overrides, names)


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            NAME,
            "enrichment",
            "Each transaction with its merchant and category, how we know them, and whether it is income or spending.",
            _enriched_transactions,
            [Need("transactions"), Need(NAME, max(USUAL_MONTHS, LOOK_BACK_MONTHS), back=1)],
            _settings,
            [
                Check("coverage_holds", "No smaller share of spending has a category.", _coverage_fall, blocking=False),
                Check("no_feed_is_missing", "Every feed has its usual customers.", _missing_feeds, blocking=False),
            ],
        )
    ]
