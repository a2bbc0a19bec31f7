"""The steps of enrichment in their order, for the rows of any set of whole customers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment import coverage, summary
from nudge_core.enrichment.card_bills import settle_bills
from nudge_core.enrichment.categories import Reading, read_categories
from nudge_core.enrichment.directory import Directory
from nudge_core.enrichment.favourites import complete_names
from nudge_core.enrichment.instalments import find_instalments
from nudge_core.enrichment.labels import NAME, SIGN, SOURCES, Verdicts, subcategory_code
from nudge_core.enrichment.loan_accounts import settle_loan_accounts
from nudge_core.enrichment.month import Month
from nudge_core.enrichment.overrides import Override, apply_overrides
from nudge_core.enrichment.own_names import own_rows
from nudge_core.enrichment.pairs import SURE, settle_pairs
from nudge_core.enrichment.payments import NOTABLE, Payments, notable_rows
from nudge_core.enrichment.refunds import settle_refunds
from nudge_core.numeric.arrays import Array, Model
from nudge_core.numeric.coded import MISSING, Coded
from nudge_core.taxonomy import SUBCATEGORIES

EARNED = ("salary", "pension", "benefit", "interest", "rent")
MIN_LABELLED_INCOME = 4  # rows for each credit without a label
NO_HOLDER = r"^$|^Banco | Bank$"
ROUND_SUM = 5  # friends send multiples of this, and prices seldom are


@dataclass(frozen=True)
class Knowledge:
    """What holds for the whole bank in a month. `models` are the bank's own and the shipped one.

    `credits` is the sum of each shard's `Month.credits`.
    """

    month: date
    directory: Directory
    models: tuple[Model, Model]
    streams: coverage.Streams
    credits: tuple[int, int]
    overrides: Sequence[Override] = ()

    @property
    def labels_income(self) -> bool:
        labelled, others = self.credits
        return labelled >= MIN_LABELLED_INCOME * others > 0


@dataclass(frozen=True)
class Enriched:
    """`columns` line up with the transactions. `tables` are what later months need, and the summaries."""

    columns: dict[str, pa.Array]
    tables: dict[str, pa.Table]


def _by_text(rows: Month, reading: Reading) -> Payments:
    """Each open row as its text alone has it."""
    given, text = rows.given, rows.texts.of_row
    verdicts = Verdicts(
        given.taxonomy, *(a.copy() for a in (given.category, given.subcategory, given.source, given.confidence))
    )
    is_in = rows.units[rows.open_rows] > 0
    for at, said in ((rows.open_rows[~is_in], reading.going_out), (rows.open_rows[is_in], reading.coming_in)):
        at = at[(said.source != SIGN)[text[at]]]
        verdicts.copy(at, said, text[at])

    is_private = reading.is_private[text] & ~rows.has_mcc & ~rows.is_card
    namesakes = rows.open_rows[(reading.is_namesake[text] & is_private)[rows.open_rows] & ~is_in]
    is_round = rows.units[namesakes] % (ROUND_SUM * 10**rows.entries.decimals) == 0
    verdicts.set(namesakes[is_round], "unclassified", SIGN, 0)
    names = Coded.of(pa.chunked_array([pa.array(reading.merchant, pa.string(), mask=reading.merchant == "")]))
    blank = np.zeros(len(text), bool)
    return Payments(rows, verdicts, Coded(names.codes[text], names.labels), is_private, blank)


def _settle_own_names(payments: Payments, names: pa.Table) -> None:
    rows, verdicts = payments.rows, payments.verdicts
    texts = rows.texts
    may_be_own = ~texts["is_brand"] & (texts["key"] != "") & (texts["rail"] != "purchase")
    own = own_rows(rows, np.flatnonzero(may_be_own[texts.of_row] & ~rows.is_card & ~rows.has_mcc), names)
    payments.merchant.codes[own], payments.is_private[own] = MISSING, False
    is_unworded = np.isin(rows.text("kind", own), ("", "own")) & ~rows.text("is_refund", own)
    verdicts.set(own[(rows.given.source[own] == SIGN) & is_unworded], "transfer.own_account", NAME, SURE)


def _mark_people(payments: Payments) -> None:
    """No list has every name. So whoever is sent money under several words, and is no known business, is a person.

    So is the holder of an account that a transfer doesn't name, or names only by its bank: it may be the customer.
    """
    rows, verdicts, names = payments.rows, payments.verdicts, payments.rows.texts.table.name.astype(str)
    at = rows.open_rows[verdicts.source[rows.open_rows] == SIGN]
    text, is_out = rows.texts.of_row[at], rows.units[at] < 0
    has_words = names.str.contains(" ", regex=False).to_numpy(bool)[text]
    is_named = payments.is_private[at] & (rows.text("is_person", at) | has_words & is_out)
    is_unnamed = (names.str.contains(NO_HOLDER).to_numpy(bool) & (rows.texts["rail"] == "transfer"))[text] & is_out
    verdicts.subcategory[at[is_named | is_unnamed & ~rows.has_mcc[at]]] = subcategory_code("person")


def _mark_bills(payments: Payments, mean: Array) -> None:
    """What an unknown firm collects by direct debit is a commitment, such as a nursery or a care home.

    So is a large sum that goes by transfer, or under words that name nobody, as a cheque does.
    """
    rows, verdicts = payments.rows, payments.verdicts
    at = np.flatnonzero((verdicts.category == verdicts.code("unclassified")) & (verdicts.subcategory == MISSING))
    rail, is_large = rows.text("rail", at), -rows.units[at] >= NOTABLE * mean[rows.person[at]]
    is_nameless = (rows.text("key", at) == "") & (rows.description.codes[at] != MISSING) & (rail != "purchase")
    is_bill = (rail == "bill") | is_large & ((rail == "transfer") | is_nameless) & ~rows.has_mcc[at]
    verdicts.subcategory[at[is_bill & ~rows.is_card[at]]] = subcategory_code("bill")


def _doubt_income(payments: Payments) -> None:
    """Where a bank labels income, a credit that it left unlabelled isn't any, unless its words say so."""
    rows, verdicts = payments.rows, payments.verdicts
    at = rows.open_rows[verdicts.category[rows.open_rows] == verdicts.code("income")]
    is_doubted = (rows.units[at] > 0) & (rows.description.codes[at] != MISSING) & ~verdicts.has(*EARNED, rows=at)
    verdicts.category[at[is_doubted]] = verdicts.code("transfer")


def _columns(payments: Payments, is_instalment: Array, numbers: Array) -> dict[str, pa.Array]:
    verdicts, place = payments.verdicts, np.empty_like(payments.rows.entries.row)
    place[payments.rows.entries.row] = np.arange(len(place))
    coded = {
        "category": Coded(verdicts.category, pa.array(verdicts.taxonomy.categories)),
        "subcategory": Coded(verdicts.subcategory, pa.array(SUBCATEGORIES)),
        "merchant": payments.merchant,
        "source": Coded(verdicts.source, pa.array(SOURCES)),
    }
    part, parts = numbers.take(place, axis=1)
    return {
        **{name: values.take(place).to_arrow() for name, values in coded.items()},
        "confidence": pa.array(verdicts.confidence.take(place) / 100),
        "is_instalment": pa.array(is_instalment.take(place)),
        "instalment": pa.array(part, mask=part == 0),
        "instalments": pa.array(parts, mask=parts == 0),
        "is_reversed": pa.array(payments.is_reversed.take(place)),
    }


def _notable(payments: Payments, at: Array, part: Array) -> pa.Table:
    return payments.table(at).append_column("instalment", pa.array(part[at], mask=part[at] == 0))


def enrich(
    con: sql.Connection,
    rows: Month,
    knowledge: Knowledge,
    names: pa.Table | None = None,
    notable_payments: sql.Table | None = None,
    feed_coverage: sql.Table | None = None,
) -> Enriched:
    """`names` are the customers' own. The two tables are of the last LOOK_BACK_MONTHS, and of last month."""
    is_needed = np.zeros(len(rows.texts.table), bool)
    is_needed[rows.texts.of_row[rows.open_rows]] = True
    reading = read_categories(rows.texts, is_needed, knowledge.directory, knowledge.models, rows.given.taxonomy)
    payments = _by_text(rows, reading)
    verdicts, none = payments.verdicts, np.zeros(0, np.int16)
    earlier = _notable(payments, none, none) if notable_payments is None else notable_payments
    covered = con.sql(coverage.NO_COVERAGE) if feed_coverage is None else feed_coverage

    complete_names(con, payments)
    if names is not None and len(names):
        _settle_own_names(payments, names)
    _mark_people(payments)
    paired, bills = settle_pairs(payments)
    settle_loan_accounts(payments)
    mean = payments.mean_purchase()
    _mark_bills(payments, mean)
    if len(rows.open_rows):
        left = rows.open_rows[(rows.units[rows.open_rows] > 0) & (verdicts.source[rows.open_rows] == SIGN)]
        settle_refunds(con, payments, reading, left[~np.isin(left, paired)], mean, earlier)
        settle_bills(payments, bills, *coverage.cards_before(con, rows, covered, knowledge.month))
    if knowledge.labels_income:
        _doubt_income(payments)
    payments = replace(payments, merchant=apply_overrides(payments, knowledge.overrides))

    is_instalment, numbers = find_instalments(con, payments, earlier)
    tables = {
        "notable_payments": _notable(payments, notable_rows(payments, mean, is_instalment), numbers[0]),
        "feed_coverage": coverage.cover(con, payments, knowledge.streams, covered, knowledge.month),
        "category_coverage": summary.category_coverage(payments),
        "unclassified_merchants": summary.unclassified_merchants(con, payments, knowledge.directory.firms()),
    }
    return Enriched(_columns(payments, is_instalment, numbers), tables)
