"""What the bank's own rows have shown of its merchants: one name for all their spellings, and their category.

It is carried as a few witnesses of each spelling, each a row under a customer's id. So it stays small, and erasing a
customer erases what they taught. A private person's name is never in it.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.enrichment.labels import SIGN
from nudge_core.enrichment.lexicon import key_of, lexicon, words_of
from nudge_core.enrichment.month import Month
from nudge_core.months import shift
from nudge_core.numeric.coded import Coded
from nudge_core.taxonomy import SUBCATEGORIES

WITNESSES = 5
MEMORY_MONTHS = 24
MIN_AGREEMENT = 0.66
MIN_NAME = 4
MIN_CUT = 7  # letters that a cut-off name must keep
MIN_CUT_AT_A_SPACE = 13
MAX_CANDIDATES = 8
MAX_BRAND_WORD = 10  # letters; a longer word may be a person's names without their spaces
NO_EVIDENCE = pa.schema(
    dict.fromkeys(("customer_id", "key", "category", "subcategory", "merchant", "spelling", "suggested"), pa.string())
    | {"is_person": pa.bool_(), "is_firm": pa.bool_(), "suggestion_confidence": pa.int8()}
).empty_table()


def witnesses(con: sql.Connection, rows: Month, month: date) -> pa.Table:
    """For each name, its first customers by id among the labelled rows, and among the others."""
    from nudge_core.enrichment.kernels import first_customers

    texts, given, customer = rows.texts, rows.given, rows.entries.customer
    keys, distinct = pd.factorize(texts["key"])
    rail, is_named = texts["rail"], texts["key"] != ""
    is_trader = texts.table.rail.isin(("purchase", "bill")).to_numpy() | (
        ~texts["is_person"] & (texts["is_business"] | (rail == ""))
    )
    is_shop = is_trader[texts.of_row] | rows.has_mcc | (rows.is_card & (rail != "transfer")[texts.of_row])
    is_labelled = (given.source != SIGN) & (rows.units < 0)
    group = np.where(is_shop & is_named[texts.of_row], 2 * keys.astype(np.int32)[texts.of_row] + is_labelled, -1)
    starts = np.searchsorted(rows.person, np.arange(rows.people + 1))
    by_id = pc.sort_indices(customer.labels).to_numpy().astype(np.int64)
    kept = first_customers(by_id, starts, group.astype(np.int32), 2 * len(distinct), WITNESSES)
    text, is_labelled = texts.of_row[kept], is_labelled[kept]
    seen = {
        "customer_id": customer.take(kept).to_arrow(),
        **{column: pa.array(texts[column], pa.string()).take(text) for column in ("key", "name", "label")},
        **{column: texts[column][text] for column in ("confidence", "is_brand", "is_tidy", "is_person")},
        "is_firm": (texts["is_firm"] | (rail == "bill"))[text],
        "category": Coded(
            np.where(is_labelled, given.category[kept], -1), pa.array(given.taxonomy.categories)
        ).to_arrow(),
        "subcategory": Coded(np.where(is_labelled, given.subcategory[kept], -1), pa.array(SUBCATEGORIES)).to_arrow(),
    }
    return sql.query(
        con,
        f"""SELECT customer_id::VARCHAR AS customer_id, key, name AS spelling, is_brand OR is_tidy AS is_fixed,
                is_person, is_firm, label AS suggested, confidence AS suggestion_confidence,
                category::VARCHAR AS category, subcategory::VARCHAR AS subcategory,
                {sql.literal(month)} AS last_month, count(*) AS sightings
            FROM seen GROUP BY ALL""",
        seen=pa.table(seen),
    )


def _is_cut_from(short: str, spelling: str) -> bool:
    """Whether a key may be `spelling` as a narrow field left it. `PADARIA SOL` needn't be `PADARIA SOL NASCENTE`."""
    known, words = lexicon(), words_of(spelling)
    if key_of(words).removeprefix(short) in known.lists["legal_forms"]:
        return True
    if len(short) < MIN_CUT or short in known.cut_words or short in known.words.values:
        return False
    return len(short) >= MIN_CUT_AT_A_SPACE or len(short) not in accumulate(
        len(word) for word in words if word != "AND"
    )


def _longer(key: str, keys: Sequence[str]) -> list[str]:
    start = bisect_left(keys, key)
    return [other for other in keys[start : start + MAX_CANDIDATES] if other.startswith(key) and other != key]


def _completion(
    key: str, keys: Sequence[str], spellings: Mapping[str, str], merchants: Mapping[str, str]
) -> str | None:
    """The one merchant whose name `key` begins."""
    longer = _longer(key, keys)
    found = {merchants[other] for other in longer}
    return found.pop() if len(found) == 1 and all(_is_cut_from(key, spellings[other]) for other in longer) else None


def name_merchants(spellings: Mapping[str, str], named: Mapping[str, str], fixed: set[str]) -> dict[str, str]:
    """A merchant for each key. One that is `named` keeps its name, so that it is the same from month to month."""
    keys, merchants = sorted(spellings), dict(named)
    for key in sorted(spellings.keys() - named.keys(), key=lambda key: (-len(key), key)):
        merchant = spellings[key] if key in fixed else _completion(key, keys, spellings, merchants)
        if merchant is None:
            short = next((key[:n] for n in range(len(key) - 1, MIN_NAME - 1, -1) if key[:n] in named), None)
            is_its_start = (
                short is not None
                and short not in fixed
                and _is_cut_from(short, spellings[key])
                and all(key.startswith(other) or other.startswith(key) for other in _longer(short, keys))
            )
            merchant = named[short] if short and is_its_start else spellings[key]
        merchants[key] = merchant
    # A new merchant goes by its spelling with the most words, since processors drop the spaces.
    fullest = {
        merchants[key]: spellings[key] for key in sorted(keys, key=lambda key: (spellings[key].count(" "), len(key)))
    }
    old = {*named.values(), *(spellings[key] for key in fixed)}
    return {key: merchant if merchant in old else fullest[merchant] for key, merchant in merchants.items()}


def _ranked(number: str, texts: str) -> str:
    """SQL for one number to order by, in which the texts break ties. Numbers compare much faster than text."""
    return f"({number})::BIGINT * 4294967296 + (hash({texts}) & 4294967295)::BIGINT"


def remember(con: sql.Connection, seen: sql.Table, earlier: sql.Table | None, month: date) -> pa.Table:
    """Last month's witnesses and this month's. Labelled ones come first, and then the most recent."""
    tables = {"seen": seen} | ({} if earlier is None else {"earlier": earlier})
    recent = f"FROM earlier WHERE last_month > {sql.literal(shift(month, -MEMORY_MONTHS))}"
    kept = sql.query(
        con,
        f"""
        WITH first AS (
            -- Each shard brought its own first customers.
            FROM seen QUALIFY dense_rank() OVER (PARTITION BY key, category IS NULL ORDER BY customer_id) <= {WITNESSES}
        ),
        everyone AS (
            SELECT *, NULL::VARCHAR AS merchant FROM first {"" if earlier is None else f"UNION ALL BY NAME {recent}"}
        ),
        names AS (
            SELECT key, min(merchant) AS merchant, bool_or(is_fixed) AS is_fixed, bool_and(is_person) AS is_person,
                bool_or(is_firm) AS is_firm,
                arg_max(spelling, {_ranked("is_fixed::INT * 1000 + strlen(spelling)", "spelling")}) AS spelling,
                arg_max(suggested, {_ranked("suggestion_confidence", "suggested")}) AS suggested,
                max(suggestion_confidence) AS suggestion_confidence
            FROM everyone GROUP BY key
        ),
        ranked AS (
            SELECT *, (category NOTNULL)::INT * 100_000 + year(last_month) * 12 + month(last_month) AS standing,
                {_ranked("standing * 1000 + least(coalesce(sightings, 0), 999)", "category, subcategory")} AS rank
            FROM everyone
        ),
        once AS (
            SELECT customer_id, key, arg_max_null(category, rank) AS category, max(standing) AS standing,
                arg_max_null(subcategory, rank) AS subcategory, arg_max(last_month, rank) AS last_month
            FROM ranked GROUP BY ALL
        )
        SELECT * EXCLUDE (standing) FROM (
            FROM once QUALIFY row_number() OVER (PARTITION BY key ORDER BY standing DESC, customer_id) <= {WITNESSES}
        ) JOIN names USING (key)
        """,
        **tables,
    )
    key = Coded.of(kept["key"])
    names = kept.take(np.unique(key.codes, return_index=True)[1])
    keys, spellings, merchants, is_fixed = (names[c].to_pylist() for c in ("key", "spelling", "merchant", "is_fixed"))
    merchant_of = name_merchants(
        dict(zip(keys, spellings, strict=True)),
        {k: name for k, name in zip(keys, merchants, strict=True) if name is not None},
        {k for k, fixed in zip(keys, is_fixed, strict=True) if fixed},
    )
    named = pa.array([merchant_of[k] for k in keys], pa.string()).take(key.codes)
    return kept.set_column(kept.schema.get_field_index("merchant"), "merchant", named)


@dataclass(frozen=True)
class Directory:
    """`merchants` has each one's `learned` label with its `agreement`, and what its fullest `spelling` suggests."""

    merchant_of: dict[str, str]
    spellings: dict[str, str]
    merchants: pd.DataFrame

    @cached_property
    def _keys(self) -> list[str]:
        return sorted(self.spellings)

    def firms(self) -> pa.Array:
        """The merchants that can't be people. Two plain words could be a name that no list of ours has."""
        merchants = self.merchants
        is_one_word = merchants.spelling.astype(str).str.fullmatch(rf"\S{{1,{MAX_BRAND_WORD}}}")
        return pa.array(
            merchants.index[(~merchants.is_person & (merchants.is_firm | is_one_word)).to_numpy(bool)], pa.string()
        )

    def find(self, key: str) -> str | None:
        if key in self.merchant_of or len(key) < MIN_NAME:
            return self.merchant_of.get(key)
        return _completion(key, self._keys, self.spellings, self.merchant_of)


def open_directory(con: sql.Connection, evidence: pa.Table | None = None) -> Directory:
    evidence = NO_EVIDENCE if evidence is None else evidence
    merchants = sql.query(
        con,
        f"""
        WITH votes AS (
            SELECT merchant, category, count(DISTINCT customer_id) AS votes,
                if(2 * count(subcategory) >= count(*), '.' || min(subcategory), '') AS part
            FROM evidence WHERE category IS NOT NULL GROUP BY merchant, category
        ),
        learned AS (
            SELECT merchant, max((votes, category || part))[2] AS label, max(votes) AS most, sum(votes) AS voters
            FROM votes GROUP BY merchant
        ),
        named AS (
            SELECT merchant, bool_or(is_person) AS is_person, bool_or(is_firm) AS is_firm,
                arg_max(spelling, {_ranked("strlen(spelling)", "spelling")}) AS spelling,
                arg_max(suggested, {_ranked("suggestion_confidence::INT * 1000 + strlen(key)", "suggested")})
                    AS suggested,
                max(suggestion_confidence) AS suggestion_confidence
            FROM evidence GROUP BY merchant
        )
        SELECT named.*, if(most >= {MIN_AGREEMENT} * voters, label, '') AS learned,
            coalesce(floor(95 * (most + 4) / (voters + 4.5)), 0)::INTEGER AS agreement
        FROM named LEFT JOIN learned USING (merchant) ORDER BY merchant
        """,
        evidence=evidence,
    )
    names = sql.query(con, "SELECT DISTINCT key, merchant, spelling FROM evidence", evidence=evidence).to_pydict()
    return Directory(
        dict(zip(names["key"], names["merchant"], strict=True)),
        dict(zip(names["key"], names["spelling"], strict=True)),
        merchants.to_pandas().set_index("merchant"),
    )
