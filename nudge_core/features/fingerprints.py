"""Behavioural fingerprints (method B): when, what, how and where someone buys, as proportions."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import arrays, sql
from nudge_core.arrays import Array, Model
from nudge_core.features.ledger import is_purchase
from nudge_core.taxonomy import Taxonomy

# `kind` is the MCC, or the category where there is none. A feed without clock times has no `daypart`.
BLOCKS = {
    "kind": "coalesce(mcc, category)",
    "daypart": """CASE WHEN "timestamp"::TIME <> TIME '00:00'
        THEN ['night', 'morning', 'afternoon', 'evening'][hour("timestamp") // 6 + 1] END""",
    "channel": "channel",
    "entry_mode": "entry_mode",
    "state": "state",
    "country": "country",
}
LOG_AMOUNT = "(100 * ln(1 - amount::DOUBLE))::BIGINT"  # whole hundredths, so sums ignore the order of rows
VOCABULARY = {"kind": 300, "channel": 8, "entry_mode": 8, "state": 30, "country": 12}
KIND_COMPONENTS = 8
# Nearly everyone buys in one state, so at full weight the segments would be a map of where people live.
BLOCK_WEIGHTS = {"channel": 0.7, "entry_mode": 0.7, "state": 0.15, "country": 0.3}
CYCLES = tuple(f"{cycle}_{wave}" for cycle in ("hour", "weekday", "month") for wave in ("sin", "cos"))


def purchase_mix(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer, block and value in a month: how many purchases, and of what size."""
    values = ", ".join(f"{expression} AS {block}" for block, expression in BLOCKS.items())
    block = " ".join(f"WHEN {block} IS NOT NULL THEN '{block}'" for block in BLOCKS)
    return sql.query(
        con,
        f"""
        WITH purchases AS (
            SELECT customer_id, {values}, {LOG_AMOUNT} AS size FROM transactions WHERE {is_purchase(taxonomy)}
        ),
        totals AS (
            SELECT customer_id, {", ".join(BLOCKS)}, count(*) AS purchases, sum(size)::BIGINT AS log_amount_sum,
                sum(size * size)::BIGINT AS log_amount_squares
            FROM purchases GROUP BY GROUPING SETS ({", ".join(f"(customer_id, {block})" for block in BLOCKS)})
        )
        SELECT customer_id, CASE {block} END AS block, coalesce({", ".join(BLOCKS)}) AS value, purchases,
            log_amount_sum, log_amount_squares
        FROM totals WHERE value IS NOT NULL
        """,
        transactions=transactions,
    )


def habits(con: sql.Connection, mix: sql.Table) -> pa.Table:
    """The purchase mix of several months, added up."""
    return sql.query(
        con,
        """
        SELECT customer_id, block, value, sum(purchases)::BIGINT AS purchases,
            sum(log_amount_sum)::BIGINT AS log_amount_sum, sum(log_amount_squares)::BIGINT AS log_amount_squares
        FROM mix GROUP BY customer_id, block, value
        """,
        mix=mix,
    )


def fit_mix(con: sql.Connection, habits: sql.Table, seed: int = 0) -> Model:
    """The commonest values of each block, and a truncated SVD that compresses the wide `kind` block."""
    from sklearn.decomposition import TruncatedSVD

    limits = " ".join(f"WHEN '{block}' THEN {limit}" for block, limit in VOCABULARY.items())
    vocabulary = sql.query_frame(
        con,
        f"""
        SELECT block, value FROM habits GROUP BY block, value
        QUALIFY row_number() OVER (PARTITION BY block ORDER BY count(*) DESC, value) <= CASE block {limits} END
        ORDER BY block, value
        """,
        habits=habits,
    )
    model: Model = {"blocks": vocabulary.block.to_numpy(str), "values": vocabulary.value.to_numpy(str)}
    ids = sql.query_frame(con, "SELECT DISTINCT customer_id FROM habits ORDER BY customer_id", habits=habits)
    kinds = _proportions(con, habits, ids.customer_id, model)[:, model["blocks"] == "kind"]
    if min(kinds.shape) <= KIND_COMPONENTS or not np.ptp(kinds, axis=0).any():
        return {**model, "kind_axes": np.eye(kinds.shape[1])}
    return {**model, "kind_axes": TruncatedSVD(KIND_COMPONENTS, random_state=seed).fit(kinds).components_}


def mix_width(model: Model) -> int:
    return len(model["kind_axes"]) + int((model["blocks"] != "kind").sum())


def _proportions(con: sql.Connection, habits: sql.Table, ids: pd.Series, model: Model) -> Array:
    """Square roots of each customer's proportions: distances between these are Hellinger's, whatever the volume."""
    cells = sql.query(
        con,
        """
        WITH totals AS (SELECT customer_id, block, sum(purchases) AS total FROM habits GROUP BY customer_id, block)
        SELECT person, slot, sqrt(purchases / total) AS root
        FROM habits JOIN totals USING (customer_id, block) JOIN people USING (customer_id)
            JOIN vocabulary USING (block, value)
        """,
        habits=habits,
        people=pa.table({"customer_id": pa.array(ids, pa.string()), "person": np.arange(len(ids))}),
        vocabulary=pa.table(
            {"block": model["blocks"], "value": model["values"], "slot": np.arange(len(model["values"]))}
        ),
    )
    matrix = np.zeros((len(ids), len(model["values"])))
    matrix[cells["person"].to_numpy(), cells["slot"].to_numpy()] = cells["root"].to_numpy()
    return matrix


def commonest_shares(
    con: sql.Connection, habits: sql.Table, ids: pd.Series, model: Model, most: int = 60
) -> pd.DataFrame:
    """Each customer's proportions of the `most` commonest values, in columns named `block=value`."""
    names = [f"{block}={value}" for block, value in zip(model["blocks"], model["values"], strict=True)]
    shares = pd.DataFrame(_proportions(con, habits, ids, model) ** 2, columns=names)
    return shares[shares.mean().nlargest(most).index]


def fingerprints(
    con: sql.Connection, habits: sql.Table, activity: sql.Table, rfm: sql.Table, model: Model
) -> pd.DataFrame:
    """One row for each customer with a purchase in the window. `activity` has a row for each of its months."""
    sums = {cycle: f"{cycle}_sum" for cycle in CYCLES}
    sums |= {f"month_{wave}": f"purchases * {wave}(2 * pi() * (month(month) - 1) / 12)" for wave in ("sin", "cos")}
    waves = ", ".join(f"sum(({total})::DECIMAL(18, 3)) / sum(purchases) AS {cycle}" for cycle, total in sums.items())
    frame = sql.query_frame(
        con,
        f"""
        WITH timing AS (
            SELECT customer_id, {waves}, -sum(purchased) / sum(purchases) AS amount_mean
            FROM activity GROUP BY customer_id
        ),
        spread AS (
            SELECT customer_id, count(*) AS breadth, sum(purchases * purchases) / sum(purchases) ** 2 AS concentration
            FROM habits WHERE block = 'kind' GROUP BY customer_id
        )
        SELECT timing.*, breadth, concentration, recency_days, frequency, monetary
        FROM timing JOIN spread USING (customer_id) JOIN rfm USING (customer_id) ORDER BY customer_id
        """,
        habits=habits,
        activity=activity,
        rfm=rfm,
    )
    shares, is_kind = _proportions(con, habits, frame.customer_id, model), model["blocks"] == "kind"
    weights = np.array([BLOCK_WEIGHTS[block] for block in model["blocks"][~is_kind]])
    mix = np.hstack([shares[:, is_kind] @ model["kind_axes"].T, shares[:, ~is_kind] * weights])
    return frame.assign(mix=arrays.to_lists(mix.round(6)))
