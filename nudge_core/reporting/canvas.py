"""The look that all plots share, and their SVG.

Margins are fixed because matplotlib's automatic layout draws a figure twice.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

INK, MUTED, RULE = "#1f2933", "#66727f", "#dde2e7"
BLUE, AMBER, GREY = "#2563a8", "#d9822b", "#aab3bd"
# Okabe and Ito's palette, which colour-blind readers can tell apart, and three more.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8a8f00", "#7f5539", "#333f48")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nudge",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 10.5,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11.5,
    "axes.titley": 1.02,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}
_ONE_AT_A_TIME = Lock()  # matplotlib's settings are the whole process's


def colour(segment: int) -> str:
    return GREY if segment < 0 else PALETTE[segment % len(PALETTE)]


def room_for(labels: Iterable[str]) -> float:
    """In inches."""
    return 0.3 + 0.08 * max(map(len, labels), default=0)


class Drawing:
    """`axes` is a flat list. `svg` is set when the `with` block ends."""

    def __init__(self, figure: Any, axes: list[Any]) -> None:
        self.figure, self.axes, self.svg = figure, axes, ""


@contextmanager
def canvas(
    columns: int = 1,
    rows: int = 1,
    width: float = 5.2,
    height: float = 2.8,
    left: float = 0.85,
    right: float = 0.2,
    top: float = 0.4,
    bottom: float = 0.6,
) -> Iterator[Drawing]:
    """Sizes and margins are in inches. At the usual width, text can still be read on a phone."""
    with _ONE_AT_A_TIME:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

    with _ONE_AT_A_TIME, rc_context(STYLE):
        figure = Figure((width, height))
        margins = {"left": left / width, "right": 1 - right / width, "top": 1 - top / height, "bottom": bottom / height}
        grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={**margins, "wspace": 0.42, "hspace": 0.55})
        drawing = Drawing(figure, list(grid.flat))
        for axes in drawing.axes:
            axes.locator_params(nbins=4)
        yield drawing
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
        drawing.svg = text.getvalue()[text.getvalue().index("<svg") :]
