"""Enrichment of months that are all in memory, as the notebook functions have them."""

from collections.abc import Iterable, Iterator
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment import categories, coverage, directory
from nudge_core.enrichment.month import read_month
from nudge_core.enrichment.own_names import known_names
from nudge_core.enrichment.payments import LOOK_BACK_MONTHS
from nudge_core.enrichment.preambles import NONE, learn_preambles
from nudge_core.enrichment.stage import Knowledge, enrich
from nudge_core.enrichment.text_model import shipped_model
from nudge_core.features.entries import code_entries
from nudge_core.numeric.arrays import Model
from nudge_core.taxonomy import Taxonomy


def enrich_months(
    con: sql.Connection,
    months: Iterable[tuple[date, pa.Table]],
    taxonomy: Taxonomy,
    attributes: sql.Table | None = None,
    seed: int = 0,
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """For each month's `transactions`, oldest first: its `enriched_transactions` and its `feed_coverage`.

    `attributes` are the typed rows of a customers file.
    """
    evidence, covered, notable, streams = None, None, list[pa.Table](), coverage.Streams({}, {})
    model: Model = {}
    preambles = NONE
    for month, transactions in months:
        preambles = learn_preambles(transactions, preambles)
        rows = read_month(code_entries(transactions, taxonomy), taxonomy, preambles)
        evidence = directory.remember(con, directory.witnesses(con, rows, month), evidence, month)
        known = directory.open_directory(con, evidence)
        taught = categories.examples(known, taxonomy)
        if rows.has_open_text and categories.growth(taught, model) >= categories.GROWTH_FOR_A_FIT:
            model = categories.fit_model(taught, seed)
        streams = coverage.follow_streams(coverage.stream_sizes(rows), streams.usual, streams.missed)
        knowledge = Knowledge(month, known, (model.get("text", {}), shipped_model()), streams, rows.credits)
        names = None if attributes is None else known_names(con, attributes, month)
        made = enrich(con, rows, knowledge, names, pa.concat_tables(notable) if notable else None, covered)
        covered, notable = made.tables["feed_coverage"], [*notable, made.tables["notable_payments"]][-LOOK_BACK_MONTHS:]
        kept = {name: transactions[name] for name in transactions.schema.names}
        added = {name: c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for name, c in made.columns.items()}
        yield pa.table(kept | added), covered
