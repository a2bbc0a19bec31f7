"""Behavioural fingerprints (method B): when, what, how and where someone buys, as proportions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import arrays, sql
from nudge_core.arrays import Array, Model
from nudge_core.coded import MISSING, Coded, rows_by_person
from nudge_core.features.purchases import BLOCKS, Purchases
from nudge_core.threads import in_threads

VOCABULARY = {"kind": 300, "channel": 8, "entry_mode": 8, "state": 30, "country": 12}
SUMS = ("purchases", "log_amount_sum", "log_amount_squares")
HABIT_COLUMNS = ("customer_id", "block", "value", *SUMS)
KIND_COMPONENTS = 8
# Nearly everyone buys in one state, so at full weight the segments would be a map of where people live.
BLOCK_WEIGHTS = {"channel": 0.7, "entry_mode": 0.7, "state": 0.15, "country": 0.3}
CYCLES = tuple(f"{cycle}_{wave}" for cycle in ("hour", "weekday", "month") for wave in ("sin", "cos"))


def _totals(customer: Coded, block: str, value: Coded, sums: Sequence[Array | None]) -> pa.Table:
    """Add up rows that are in order of customer. `sums` are in the order of SUMS; None counts the rows."""
    from nudge_core.kernels import number_pairs

    group, firsts = number_pairs(customer.codes, value.codes, len(value.labels))
    totals = [np.bincount(group, each) for each in sums]
    kept = (value.codes[firsts] != MISSING) & (totals[0] > 0)
    named = Coded(np.zeros(kept.sum(), np.int32), pa.array([block]))
    text = [coded.to_arrow() for coded in (customer.take(firsts[kept]), named, value.take(firsts[kept]))]
    return pa.table([*text, *(total[kept].astype(np.int64) for total in totals)], HABIT_COLUMNS)


def purchase_mix(purchases: Purchases) -> pa.Table:
    """One row for each customer, block and value in a month: how many purchases, and of what size."""
    size = purchases.size.astype(float)
    sums = (None, size, size**2)
    return pa.concat_tables(in_threads(lambda b: _totals(purchases.customer, b, purchases.blocks[b], sums), BLOCKS))


def habits(added: Sequence[pa.Table], expired: Sequence[pa.Table] = ()) -> pa.Table:
    """The purchase mix of a window: last month's habits and this month's mix, less the month that has left it."""
    rows = pa.concat_tables([*added, *expired])
    sign = np.where(np.arange(len(rows)) < sum(map(len, added)), np.int8(1), np.int8(-1))
    customer, block, value = (Coded.of(rows[column]) for column in HABIT_COLUMNS[:3])
    sums = [(sign * rows[column].to_numpy()) for column in SUMS]
    own = {name: rows_by_person(customer.codes, block.is_in(pa.array([name]))) for name in BLOCKS}
    return pa.concat_tables(
        _totals(customer.take(at), name, value.take(at), [each.take(at) for each in sums]) for name, at in own.items()
    )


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
