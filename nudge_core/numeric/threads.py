"""NumPy and Arrow work on several cores. Both release the interpreter's lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 4  # beyond this they only queue for the lock


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T], most: int = MAX_THREADS) -> list[R]:
    """The results, in the order of `items`."""
    items = list(items)
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, most)) as pool:
        return list(pool.map(work, items))


def side_by_side[T, R](first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """The two results, made at the same time."""
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def blocks(count: int, size: int) -> list[slice]:
    """Runs of rows whose arrays stay in the processor's cache. There is one even for no rows."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
