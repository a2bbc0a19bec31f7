"""Whether a month's rows look like the whole month, once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import median

from pydantic import Field

from nudge_core import sql
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS
from nudge_core.ingest.repeats import REPEATS
from nudge_core.ingest.status import NOT_POSTED
from nudge_core.settings import Month, Settings

USUAL_MONTHS = 6
# Below these counts a share says little, and a small trial file shouldn't be stopped for it.
MIN_REJECTS = 10
MIN_ROWS = 50
MAX_DOUBLED_SHARE = 0.35
# Rows set aside for these reasons are no sign of a broken feed.
HARMLESS = (*REPEATS, *NOT_POSTED, "balance_line", "filtered_out", "before_start_month", "after_end_month")


class FeedSettings(Settings):
    max_rejected_share: float = Field(0.05, ge=0, le=1)
    min_volume_share: float = Field(0.2, ge=0, le=1)
    accept: tuple[Month, ...] = ()


@dataclass(frozen=True)
class Volume:
    """Counts of a month's accepted rows. Those of several shards add up."""

    rows: int = 0
    customers: int = 0
    income_rows: int = 0
    card_rows: int = 0
    unlabelled_groups: int = 0
    doubled_groups: int = 0

    def __add__(self, other: Volume) -> Volume:
        return Volume(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def measure_volume(con: sql.Connection, transactions: sql.Table) -> Volume:
    counts = sql.query_row(
        con,
        f"""
        WITH equal_rows AS (
            SELECT count(*) AS n FROM transactions WHERE transaction_id IS NULL
            GROUP BY hash({", ".join(map(sql.name, TRANSACTION_COLUMNS))})
        )
        SELECT count(*) AS rows, count(DISTINCT customer_id) AS customers,
            count(*) FILTER (category = 'income') AS income_rows,
            count(*) FILTER (instrument = 'credit_card') AS card_rows,
            (SELECT count(*) FROM equal_rows) AS unlabelled_groups,
            (SELECT count(*) FROM equal_rows WHERE n > 1) AS doubled_groups
        FROM transactions
        """,
        transactions=transactions,
    )
    return Volume(**counts)


def feed_faults(
    volume: Volume, earlier: Sequence[Volume], rejected: dict[str, int], currencies: Sequence[str], rules: FeedSettings
) -> list[str]:
    """Each reason not to trust the month. `rejected` counts rows by reason."""
    faults = []
    bad = {reason: count for reason, count in rejected.items() if reason not in HARMLESS}
    if sum(bad.values()) > max(MIN_REJECTS, rules.max_rejected_share * (volume.rows + sum(bad.values()))):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(bad.items()))
        faults.append(f"too many rows were rejected ({reasons}) beside {volume.rows:,} accepted")
    if len(currencies) > 1:
        faults.append(f"it mixes currencies ({', '.join(sorted(currencies))}), and amounts are never converted")
    if volume.rows == 0:
        return [*faults, "it has no transactions"]

    doubled = volume.doubled_groups / max(volume.unlabelled_groups, 1)
    doubled_before = [month.doubled_groups / max(month.unlabelled_groups, 1) for month in earlier] or [0]
    if volume.unlabelled_groups >= MIN_ROWS and doubled > MAX_DOUBLED_SHARE + median(doubled_before):
        faults.append(f"{doubled:.0%} of its distinct rows stand more than once, like a repeated export")

    for count, noun in (("rows", "transactions"), ("income_rows", "income rows"), ("card_rows", "card rows")):
        usual = median(getattr(month, count) for month in earlier) if earlier else 0
        if usual >= MIN_ROWS and getattr(volume, count) < rules.min_volume_share * usual:
            faults.append(f"its volume is {getattr(volume, count):,} {noun} where {usual:,.0f} are usual")
            break
    return faults
