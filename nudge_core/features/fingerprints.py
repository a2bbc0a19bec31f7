"""Behavioural fingerprints (method B): when, what, how and where someone buys, as proportions."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.purchases import BLOCKS, Purchases
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.numeric.coded import MISSING, Coded, Groups, rows_by_person
from nudge_core.numeric.threads import in_threads

VOCABULARY = {"kind": 300, "channel": 8, "entry_mode": 8, "state": 30, "country": 12}
SUMS = ("purchases", "log_amount_sum", "log_amount_squares")
HABIT_COLUMNS = ("customer_id", "block", "value", *SUMS)
TEXT = pa.dictionary(pa.int32(), pa.string())
KIND_COMPONENTS = 8
# Nearly everyone buys in one state, so at full weight the segments would be a map of where people live.
BLOCK_WEIGHTS = {"channel": 0.7, "entry_mode": 0.7, "state": 0.15, "country": 0.3}
CYCLES = tuple(f"{cycle}_{wave}" for cycle in ("hour", "weekday", "month") for wave in ("sin", "cos"))


def purchase_mix(purchases: Purchases) -> pa.Table:
    """One row for each customer, block and value in a month: how many purchases, and of what size."""
    size = purchases.size.astype(np.int64)

    def of_block(block: str) -> pa.Table:
        groups = Groups(purchases.customer, purchases.blocks[block])
        rows = np.flatnonzero(groups.value.codes != MISSING)
        named = Coded(np.zeros_like(groups.value.codes), pa.array([block]))
        text = [coded.take(rows).to_arrow() for coded in (groups.customer, named, groups.value)]
        return pa.table([*text, *(groups.sum(each).take(rows) for each in (None, size, size**2))], HABIT_COLUMNS)

    return pa.concat_tables(in_threads(of_block, BLOCKS))


def habits(mix: pa.Table, earlier: pa.Table | None = None, expired: pa.Table | None = None) -> pa.Table:
    """The purchase mix of a window: last month's habits and this month's mix, less the month that has left it."""
    signed = [(table, sign) for table, sign in ((earlier, 1), (mix, 1), (expired, -1)) if table is not None]

    def coded(column: str) -> Coded:
        return Coded.of(pa.chunked_array([chunk for table, _ in signed for chunk in table[column].chunks], TEXT))

    customer, block, value = in_threads(coded, HABIT_COLUMNS[:3])
    rows, pair = rows_by_person(customer.codes), value.codes * np.int32(len(block.labels)) + block.codes
    groups = Groups(customer.take(rows), Coded(pair.take(rows), pa.nulls(len(value.labels) * len(block.labels))))

    def total(column: str) -> Array:
        return groups.sum(np.concatenate([sign * table[column].to_numpy() for table, sign in signed]).take(rows))

    sums, firsts = in_threads(total, SUMS), rows.take(groups.firsts)
    kept = rows_by_person(block.codes.take(firsts), sums[0] > 0)  # by block, which packs smaller
    text = [each.take(firsts.take(kept)).to_arrow() for each in (customer, block, value)]
    return pa.table([*text, *(each.take(kept) for each in sums)], HABIT_COLUMNS)


def fit_mix(con: sql.Connection, habits: pa.Table, seed: int = 0) -> Model:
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
    kinds = _proportions(habits, ids.customer_id, model)[:, model["blocks"] == "kind"]
    if min(kinds.shape) <= KIND_COMPONENTS or not np.ptp(kinds, axis=0).any():
        return {**model, "kind_axes": np.eye(kinds.shape[1])}
    return {**model, "kind_axes": TruncatedSVD(KIND_COMPONENTS, random_state=seed).fit(kinds).components_}


def mix_width(model: Model) -> int:
    return len(model["kind_axes"]) + int((model["blocks"] != "kind").sum())


def _proportions(habits: pa.Table, ids: pd.Series, model: Model) -> Array:
    """Square roots of each customer's proportions: distances between these are Hellinger's, whatever the volume."""
    customer, block, value = (Coded.of(habits[column]) for column in ("customer_id", "block", "value"))
    group = customer.codes * len(block.labels) + block.codes
    counts = habits["purchases"].to_numpy()
    roots = np.sqrt(counts / np.bincount(group, counts)[group])
    # A last row and column take what the month has and the model hasn't, and the other way round.
    slots = np.full((len(block.labels) + 1, len(value.labels) + 1), MISSING)
    known = [Coded.of(pa.chunked_array([model[key]], pa.string())) for key in ("blocks", "values")]
    slots[known[0].among(block.labels), known[1].among(value.labels)] = np.arange(len(model["values"]))
    matrix = np.zeros((len(ids) + 1, len(model["values"]) + 1))
    matrix[customer.among(pa.array(ids, pa.string())), slots[block.codes, value.codes]] = roots
    return matrix[:-1, :-1]


def commonest_shares(habits: pa.Table, ids: pd.Series, model: Model, most: int = 60) -> pd.DataFrame:
    """Each customer's proportions of the `most` commonest values, in columns named `block=value`."""
    names = [f"{block}={value}" for block, value in zip(model["blocks"], model["values"], strict=True)]
    shares = pd.DataFrame(_proportions(habits, ids, model) ** 2, columns=names)
    return shares[shares.mean().nlargest(most).index]


def fingerprints(
    con: sql.Connection, habits: pa.Table, activity: sql.Table, rfm: sql.Table, model: Model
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
    shares, is_kind = _proportions(habits, frame.customer_id, model), model["blocks"] == "kind"
    weights = np.array([BLOCK_WEIGHTS[block] for block in model["blocks"][~is_kind]])
    mix = np.hstack([shares[:, is_kind] @ model["kind_axes"].T, shares[:, ~is_kind] * weights])
    return frame.assign(mix=arrays.to_lists(mix.round(6)))
