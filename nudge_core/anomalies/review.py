"""The review queue (method D): Isolation Forest on the purchases' grades, scoring each distinct pattern once."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from nudge_core import sql
from nudge_core.anomalies.grades import MIN_EARLIER_PURCHASES, SIGNS, Graded, levels_of
from nudge_core.features.entries import Entries
from nudge_core.numeric.arrays import Array, Model
from nudge_core.settings import Settings

FIT_ROWS = 10_000
SHOWN = ("customer_id", "timestamp", "amount", "category", "merchant", "transaction_id")
QUEUE_ORDER = f"score DESC, amount, {', '.join(map(sql.name, SHOWN))}"


class ReviewSettings(Settings):
    queue_size: int = Field(100, ge=0, le=1_000_000)


def _count_patterns(graded: Graded) -> tuple[Array, Array]:
    counts = np.bincount(graded.pattern)
    return np.flatnonzero(counts), counts[counts > 0]


def fit_review(graded: Graded, seed: int) -> Model:
    from nudge_core.anomalies.forest import fit_forest

    patterns, counts = _count_patterns(graded)
    if counts.sum() < MIN_EARLIER_PURCHASES:
        return {}
    rng = np.random.default_rng(seed)
    seen = levels_of(patterns)[rng.choice(len(patterns), FIT_ROWS, p=counts / counts.sum())]
    # A tree can't split on a level that the fitted month never had, and would find it ordinary. A sprinkling of
    # every combination lets it.
    unseen = rng.integers(0, 4, (FIT_ROWS // 50, len(SIGNS)))
    return fit_forest(np.vstack([seen, unseen]), seed, points_per_tree=1024)


def _reason(levels: Array) -> str:
    words = list(SIGNS.values())
    return "; ".join(words[sign] for sign in np.argsort(-levels, kind="stable")[:3] if levels[sign])


def review_queue(con: sql.Connection, entries: Entries, graded: Graded, forest: Model, size: int) -> pa.Table:
    """The `size` strangest of the graded transactions. An entirely ordinary one never enters."""
    from nudge_core.anomalies.forest import score_forest

    patterns, counts = _count_patterns(graded)
    scores = score_forest(forest, levels_of(patterns)).round(6)
    scored = pd.DataFrame({"pattern": patterns, "purchases": counts, "score": scores})
    scored = scored[(patterns > 0) & (scores > 0)].sort_values("score", ascending=False)
    scored = scored[~(scored.score < scored.score[scored.purchases.cumsum() >= size].max())]
    reasons = pd.array([_reason(levels) for levels in levels_of(scored.pattern.to_numpy())], dtype="str")
    is_candidate = np.isin(graded.pattern, scored.pattern)
    rows = graded.row[is_candidate]
    is_shown = np.zeros(len(entries.row), dtype=bool)
    is_shown[rows] = True
    at = np.flatnonzero(is_shown.take(entries.row))  # in order of customer, as `rows` are
    ids = entries.source["transaction_id"].filter(is_shown)  # `take` would first join its chunks into one
    candidates = {
        "customer_id": entries.customer.take(at).to_arrow(),
        "timestamp": entries.moment[at],
        "amount": entries.money(entries.units[at], digits=18),
        "category": entries.category.take(at).to_arrow(),
        "merchant": entries.merchant.take(at).to_arrow(),
        "transaction_id": ids.take(rows.argsort().argsort()),
        "pattern": graded.pattern[is_candidate],
    }
    return sql.query(
        con,
        f"""SELECT candidates.* EXCLUDE (pattern), score, reason FROM candidates JOIN scored USING (pattern)
            ORDER BY {QUEUE_ORDER} LIMIT {size}""",
        candidates=pa.table(candidates),
        scored=pa.table(scored.assign(reason=reasons)),
    )
