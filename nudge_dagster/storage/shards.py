"""How customers are divided into shards: as ranges of a hash of their id."""

import math
from itertools import pairwise

from nudge_core import sql
from nudge_dagster.storage.warehouse import BUCKETS

type Buckets = tuple[int, int]
# One process handles two of these at a time, within 4 GB.
ROWS_PER_SHARD = 3_500_000
CUSTOMERS_PER_SHARD = 40_000


def shard_count(rows: int, customers: int) -> int:
    """A power of two, so that the shards of months and files of different sizes nest."""
    return 1 << math.ceil(math.log2(max(rows / ROWS_PER_SHARD, customers / CUSTOMERS_PER_SHARD, 1)))


def first_buckets(share: float) -> Buckets:
    """Those of about this share of the customers: the lowest hashes, however a month is sharded."""
    return 0, min(BUCKETS, math.ceil(BUCKETS * share))


def shard_ranges(count: int) -> list[Buckets]:
    return list(pairwise(-(-shard * BUCKETS // count) for shard in range(count + 1)))


def shard_sql(count: int) -> str:
    """A row's position among `shard_ranges(count)`."""
    return f"{sql.CUSTOMER_BUCKET} * {count} // {BUCKETS}"


def is_within(inner: Buckets | None, outer: Buckets) -> bool:
    """None is a file that may hold anyone."""
    low, high = inner or (0, BUCKETS)
    return outer[0] <= low and high <= outer[1]
