"""The review queue (method D): Isolation Forest on how each purchase departs from its customer's earlier months.

Each departure is graded in a few levels, 0 being ordinary. Millions of purchases then share a few thousand
combinations, so the forest scores only those, and the levels can be read out as the reason.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from nudge_core import sql
from nudge_core.arrays import Model
from nudge_core.features.fingerprints import BLOCKS, LOG_AMOUNT
from nudge_core.features.ledger import is_purchase
from nudge_core.settings import Settings
from nudge_core.taxonomy import Taxonomy

MIN_EARLIER_PURCHASES = 20
FIT_ROWS = 10_000
NO_HABITS = """
    SELECT '' AS customer_id, '' AS block, '' AS value, 0 AS purchases, 0 AS log_amount_sum, 0 AS log_amount_squares
    LIMIT 0
"""
SHOWN = '"timestamp", amount, category, merchant, transaction_id'
QUEUE_ORDER = f"score DESC, amount, customer_id, {SHOWN}"
SIGNS = {
    "size": "large for this customer",
    "size_for_kind": "large for this kind of shop",
    "kind": "a kind of shop that they seldom or never use",
    "daypart": "an unusual time of day",
    "way": "an unusual way of paying",
    "place": "an unusual place",
    "burst": "one of several purchases within minutes",
}


class ReviewSettings(Settings):
    queue_size: int = Field(100, ge=0, le=1_000_000)


def _level(value: str, *steps: float) -> str:
    return "(" + " + ".join(f"coalesce({value} > {step}, false)::TINYINT" for step in steps) + ")"


def grade_purchases(
    con: sql.Connection, transactions: sql.Table, habits: sql.Table | None, taxonomy: Taxonomy
) -> pa.Table:
    """One row for each purchase of a customer with enough history. `habits` must cover only earlier months."""
    joins = " ".join(
        f"""LEFT JOIN (FROM shares WHERE block = '{block}') AS {block}s
            ON {block}s.customer_id = p.customer_id AND {block}s.value = p.{block}"""
        for block in BLOCKS
    )
    known = ", ".join(f"bool_or(block = '{block}') AS has_{block}" for block in BLOCKS)
    # A value that was never seen is the rarest of all, but only in a column that the customer's history has.
    rarity = {
        block: f"if(p.{block} IS NOT NULL AND has_{block}, coalesce({block}s.rarity, 3), 0)::TINYINT"
        for block in BLOCKS
    }
    values = ", ".join(f"{expression} AS {block}" for block, expression in BLOCKS.items())
    graded = sql.query(
        con,
        f"""
        WITH shares AS MATERIALIZED (
            SELECT *, {_level("sum(purchases) OVER (PARTITION BY customer_id, block) / purchases", 20, 100)} AS rarity
            FROM habits
        ),
        people AS (
            SELECT customer_id, {known}, sum(purchases) FILTER (block = 'kind') AS n,
                sum(log_amount_sum) FILTER (block = 'kind') / n AS centre,
                sqrt(greatest(sum(log_amount_squares) FILTER (block = 'kind') / n - centre ** 2, 50 ** 2)) AS spread
            FROM habits GROUP BY customer_id HAVING n >= {MIN_EARLIER_PURCHASES}
        ),
        purchases AS (
            SELECT customer_id, {SHOWN}, {values}, {LOG_AMOUNT} AS size
            FROM transactions WHERE {is_purchase(taxonomy)}
        ),
        -- Someone who buys in one place for over a day is staying there.
        stays AS (
            SELECT customer_id, hash(state, country) AS spot FROM purchases
            GROUP BY customer_id, spot HAVING max("timestamp") - min("timestamp") > INTERVAL 1 DAY
        ),
        departures AS (
            SELECT p.customer_id, {SHOWN}, p.daypart IS NOT NULL AS is_timed,
                (size - centre) / spread AS size_z,
                -- The kind's own mean and spread, pulled towards the customer's by three purchases.
                (coalesce(kinds.log_amount_sum, 0) + 3 * centre) / (coalesce(kinds.purchases, 0) + 3) AS kind_centre,
                (size - kind_centre) / sqrt(
                    (coalesce(kinds.log_amount_squares - kinds.log_amount_sum ** 2 / kinds.purchases, 0)
                        + 3 * spread ** 2) / (coalesce(kinds.purchases, 0) + 3)
                ) AS kind_z,
                -- Small fares come in runs, in new places and at odd hours: that is travel, not fraud.
                category = 'transport' AND size <= centre + spread / 2 AS is_fare,
                {rarity["kind"]} AS kind, {rarity["daypart"]} AS daypart,
                greatest({rarity["channel"]}, {rarity["entry_mode"]}) AS way,
                if(spot IS NULL, greatest({rarity["state"]}, {rarity["country"]}), 0) AS place
            FROM purchases AS p JOIN people USING (customer_id) {joins}
                LEFT JOIN stays ON stays.customer_id = p.customer_id AND spot = hash(p.state, p.country)
        )
        SELECT customer_id, {SHOWN}, if(is_timed AND NOT is_fare, epoch("timestamp")::BIGINT, NULL) AS at,
            {_level("size_z", 1, 1.75, 2.5, 3.25)} AS size, {_level("kind_z", 1.25, 2, 3)} AS size_for_kind,
            {", ".join(f"if(is_fare, 0, {sign})::TINYINT AS {sign}" for sign in ("kind", "daypart", "way", "place"))}
        FROM departures
        """,
        transactions=transactions,
        habits=con.sql(NO_HABITS) if habits is None else habits,
    )
    return _add_bursts(graded)


def _add_bursts(graded: pa.Table, minutes: int = 20) -> pa.Table:
    """Grade how many distinct moments of purchase the customer has within `minutes` of each purchase."""
    person = graded["customer_id"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    seconds = graded["at"].to_numpy()
    timed = ~np.isnan(seconds)
    # The lines of one order share a moment, and are no burst.
    moments, moment = np.unique((person[timed] << 34) + seconds[timed].astype(np.int64), return_inverse=True)
    near = np.searchsorted(moments, moments + 60 * minutes, "right") - np.searchsorted(moments, moments - 60 * minutes)
    burst = np.zeros(len(person), dtype=np.int8)
    burst[timed] = np.digitize(near, [3, 4, 6])[moment]
    return graded.drop_columns("at").append_column("burst", pa.array(burst))


def count_patterns(con: sql.Connection, graded: sql.Table) -> pd.DataFrame:
    signs = ", ".join(SIGNS)
    return sql.query_frame(
        con, f"SELECT {signs}, count(*) AS purchases FROM graded GROUP BY {signs} ORDER BY {signs}", graded=graded
    )


def fit_review(patterns: pd.DataFrame, seed: int) -> Model:
    from nudge_core.anomalies.forest import fit_forest

    total = int(patterns.purchases.sum())
    if total < MIN_EARLIER_PURCHASES:
        return {}
    rng = np.random.default_rng(seed)
    seen = patterns[list(SIGNS)].to_numpy()[rng.choice(len(patterns), FIT_ROWS, p=patterns.purchases / total)]
    # A tree can't split on a level that the fitted month never had, and would find it ordinary. A sprinkling of
    # every combination lets it.
    unseen = rng.integers(0, 4, (FIT_ROWS // 50, len(SIGNS)))
    return fit_forest(np.vstack([seen, unseen]), seed, points_per_tree=1024)


def review_queue(con: sql.Connection, graded: sql.Table, forest: Model, size: int) -> pa.Table:
    """The `size` strangest purchases. An entirely ordinary one never enters."""
    from nudge_core.anomalies.forest import score_forest

    patterns = count_patterns(con, graded)
    levels = patterns[list(SIGNS)].to_numpy()
    words = list(SIGNS.values())
    reasons = ["; ".join(words[i] for i in np.argsort(-row, kind="stable")[:3] if row[i]) for row in levels]
    scored = patterns.assign(score=score_forest(forest, levels).round(6), reason=pd.array(reasons, dtype="str"))
    scored = scored[levels.any(axis=1) & (scored.score > 0)].sort_values("score", ascending=False)
    least = scored.score[scored.purchases.cumsum() >= size].max()
    return sql.query(
        con,
        f"""SELECT customer_id, {SHOWN}, score, reason FROM graded JOIN scored USING ({", ".join(SIGNS)})
            ORDER BY {QUEUE_ORDER} LIMIT {size}""",
        graded=graded,
        scored=scored[~(scored.score < least)],
    )
