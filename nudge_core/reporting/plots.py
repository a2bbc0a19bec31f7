"""Plots of a month's results, each as SVG text. None shows a single customer, except `against_peers`."""

from collections.abc import Mapping, Sequence
from datetime import date
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array
from nudge_core.reporting.canvas import AMBER, BLUE, MUTED, RULE, canvas, colour, room_for
from nudge_core.reporting.labels import heading

MAP_CELLS = 44
LEGEND_ROWS = 12


def _month_ticks(axes: Any, months: Sequence[date], most: int) -> None:
    ticks = range(len(months) - 1, -1, -max(1, -(-len(months) // most)))
    axes.set_xticks(ticks, [f"{months[i]:%b %y}" for i in ticks])


def segment_map(title: str, plane: Array, segments: Array, names: Mapping[int, str]) -> str:
    """A dot for each cell of a grid: its size counts the customers, and its colour is their commonest segment."""
    legend = 0.2 + 0.21 * min(len(np.unique(segments)), LEGEND_ROWS)
    with canvas(height=3 + legend, left=0.2, bottom=legend) as drawing:
        axes = drawing.axes[0]
        if len(plane):
            cells = np.round((plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9) * MAP_CELLS)
            counts = pd.DataFrame({"x": cells[:, 0], "y": cells[:, 1], "segment": segments}).value_counts()
            dots = counts.sort_index().sort_values(kind="stable").reset_index().groupby(["x", "y"], as_index=False)
            groups = dots.agg(segment=("segment", "last"), count=("count", "sum")).groupby("segment")
            for place, (segment, own) in enumerate(groups):
                name = names.get(segment, "Noise" if segment < 0 else f"Cluster {segment}")
                shown = shorten(name, 60, placeholder="…") if place < LEGEND_ROWS else None
                # SVG has a marker's outline once for each size, where it would have every dot's.
                for width, dots in own.groupby(np.rint(np.sqrt(7 + 50 * np.sqrt(own["count"] / counts.max())))):
                    axes.plot(dots.x, dots.y, "o", color=colour(segment), ms=width, mew=0, alpha=0.85)
                axes.plot([], [], "o", color=colour(segment), mew=0, label=shown)
            axes.legend(loc="upper left", bbox_to_anchor=(0, 0), fontsize=9.5, handletextpad=0.2)
        axes.set(title=title, xticks=[], yticks=[])
    return drawing.svg


def effects(table: pd.DataFrame) -> str:
    with canvas(height=1.1 + 0.28 * max(len(table), 2), left=room_for(table.rule)) as drawing:
        axes = drawing.axes[0]
        axes.axvline(0, color=RULE)
        axes.hlines(range(len(table)), 100 * table.lower, 100 * table.upper, color=BLUE)
        axes.plot(100 * table.estimate, range(len(table)), "o", color=BLUE)
        axes.set_yticks(range(len(table)), [heading(rule) for rule in table.rule])
        axes.set(xlabel="% of income, a month")
        # At the figure's edge, since above axes that long labels have pushed aside it might not fit.
        title = "Effect of the message, with its 95% interval"
        drawing.figure.text(0.02, 1 - 0.28 / drawing.figure.get_figheight(), title, size=11.5)
        axes.set_ylim(len(table) - 0.5, -0.5)
    return drawing.svg


def against_peers(months: Sequence[date], own: Sequence[float | None], quartiles: Sequence[Sequence[float]]) -> str:
    with canvas(width=3.6, height=2.1, left=0.72, right=0.3, top=0.1, bottom=0.3) as drawing:
        axes, steps, (low, middle, high) = drawing.axes[0], range(len(months)), np.transpose(quartiles)
        axes.fill_between(steps, low, high, color=RULE, linewidth=0)
        axes.plot(steps, middle, color=MUTED, linewidth=1)
        axes.plot(steps, np.array(own, dtype=float), color=AMBER, linewidth=2, marker="o", markersize=3)
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        _month_ticks(axes, months, most=4)
    return drawing.svg
