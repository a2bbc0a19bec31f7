"""Plots of a month's results, each as SVG text. None shows a single customer, except `against_peers`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from textwrap import fill, shorten
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array
from nudge_core.reporting.canvas import AMBER, BLUE, GREY, INK, MUTED, RULE, STYLE, Drawing, canvas, colour
from nudge_core.reporting.labels import heading

MAP_CELLS = 44
LEGEND_ROWS = 12
RANKING_WIDTH = 374  # points, as wide as the other plots


def _month_ticks(axes: Any, months: Sequence[date], most: int = 7) -> None:
    ticks = range(len(months) - 1, -1, -max(1, -(-len(months) // most)))
    axes.set_xticks(ticks, [f"{months[i]:%b %y}" for i in ticks])


def _room_for(labels: Iterable[str]) -> float:
    return 0.3 + 0.08 * max(map(len, labels), default=0)


def _title(drawing: Drawing, title: str) -> None:
    """At the figure's edge, since above axes that long labels have pushed aside it might not fit."""
    drawing.figure.text(0.02, 1 - 0.28 / drawing.figure.get_figheight(), title, size=11.5)


def by_month(title: str, values: Mapping[date, float]) -> str:
    """The last month stands out against those before."""
    with canvas(left=0.1, right=0.1, bottom=0.4) as drawing:
        axes = drawing.axes[0]
        bars = axes.bar(range(len(values)), list(values.values()), color=[GREY] * (len(values) - 1) + [BLUE], width=0.7)
        axes.bar_label(bars, [f"{value:,.0f}" for value in values.values()], padding=2, fontsize=9)
        axes.set(title=title, yticks=[], xlim=(min(-0.6, len(values) - 6.6), len(values) - 0.4))
        axes.margins(y=0.12)
        axes.spines.left.set_visible(False)
        _month_ticks(axes, list(values), most=7)
    return drawing.svg


def ranking(title: str, values: Mapping[str, float], pattern: str = "{:,.0f}") -> str:
    """Four assets draw one every month, and matplotlib takes a third of a second over thirty labelled bars."""
    ranked = sorted(values.items(), key=lambda item: -item[1])
    names = [heading(name)[:28] for name, _ in ranked]
    left, low, high = 72 * _room_for(names), min(0, 0, *values.values()), max(0, 0, *values.values())
    unit, height = 0.75 * (RANKING_WIDTH - left) / (high - low or 1), 40 + 16 * max(len(ranked), 2)
    size = {"width": f"{RANKING_WIDTH}pt", "height": f"{height}pt", "viewBox": f"0 0 {RANKING_WIDTH} {height}"}
    font = {"font-family": ", ".join([*STYLE["font.sans-serif"], "sans-serif"]), "fill": INK}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
    SubElement(svg, "rect", width="100%", height="100%", fill="white")

    def write(text: str, x: float, y: float, points: float, style: dict[str, str]) -> None:
        SubElement(svg, "text", {"x": f"{x:.1f}", "y": f"{y}", "font-size": f"{points}", **style}).text = text

    write(title, 7.5, 20, 11.5, {})
    for place, (name, (_, value)) in enumerate(zip(names, ranked, strict=True)):
        top, start, length = 32 + 16 * place, left + (min(value, 0) - low) * unit, abs(value) * unit
        write(name, left - 4, top + 9, 10.5, {"text-anchor": "end", "fill": MUTED})
        SubElement(svg, "rect", x=f"{start:.1f}", y=f"{top}", width=f"{length:.1f}", height="11", fill=BLUE)
        write(pattern.format(value), start + length + 3, top + 9, 9.5, {})
    return tostring(svg, encoding="unicode")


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


def flow(title: str, matrix: pd.DataFrame, names: Mapping[str, str]) -> str:
    """Last month's states on the left and this month's on the right. Those who moved are drawn stronger."""
    total = max(matrix.customers.sum(), 1)
    tops, labels = [], []
    with canvas(
        height=1.2 + 0.5 * max(matrix.from_state.nunique(), matrix.to_state.nunique()), left=1.8, right=1.8, bottom=0.2
    ) as drawing:
        axes = drawing.axes[0]
        for x, side in enumerate(("from_state", "to_state")):
            sizes = matrix.groupby(side).customers.sum() / total
            starts = (sizes + 0.2).cumsum() - sizes
            tops.append(dict(starts))
            labels += [(x, state, starts[state], size) for state, size in sizes.items()]

        def shade(state: str) -> str:
            return colour(int(state) if state.isdigit() else -1)

        for x, state, top, size in labels:
            axes.fill_between([x - 0.015, x + 0.015], top, top + size, color=shade(state), linewidth=0.5, zorder=3)
            text = fill(
                f"{shorten(names.get(state, state.capitalize()), 36, placeholder='…')} ({size * total:,.0f})", 22
            )
            axes.text(
                x + (0.04 if x else -0.04), top + size / 2, text, ha="left" if x else "right", va="center", size=9.5
            )
        along = np.linspace(0, 1, 24)
        for before, after, customers in matrix[["from_state", "to_state", "customers"]].itertuples(index=False):
            edge = tops[0][before] + (tops[1][after] - tops[0][before]) * along**2 * (3 - 2 * along)
            alpha, size = 0.18 if before == after else 0.75, customers / total
            axes.fill_between(along, edge, edge + size, color=shade(before), alpha=alpha, linewidth=0.3)
            tops[0][before] += size
            tops[1][after] += size
        axes.invert_yaxis()
        axes.set_axis_off()
        _title(drawing, title)
    return drawing.svg


def effects(table: pd.DataFrame) -> str:
    with canvas(height=1.1 + 0.28 * max(len(table), 2), left=_room_for(table.rule)) as drawing:
        axes = drawing.axes[0]
        axes.axvline(0, color=RULE)
        axes.hlines(range(len(table)), 100 * table.lower, 100 * table.upper, color=BLUE)
        axes.plot(100 * table.estimate, range(len(table)), "o", color=BLUE)
        axes.set_yticks(range(len(table)), [heading(rule) for rule in table.rule])
        axes.set(xlabel="% of income, a month")
        _title(drawing, "Effect of the message, with its 95% interval")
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
