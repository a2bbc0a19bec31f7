"""A bar with the time left on a terminal. In a log, the commands' plain lines are all there is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def say(line: str, err: bool = False) -> None:
    """Above the bar, if there is one. `click.echo` would go round it, and write over it."""
    print(line, file=sys.stderr if err else sys.stdout, flush=True)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives what to call after each of the `total` steps."""
    if not sys.stdout.isatty():
        yield lambda: None
        return
    from rich.progress import Progress

    with Progress(transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
