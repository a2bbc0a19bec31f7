"""The bars and bands that every month draws, as SVG text. Matplotlib would add half a second to a month."""

from collections.abc import Mapping
from datetime import date
from textwrap import shorten, wrap
from xml.etree.ElementTree import Element, SubElement, tostring

import pandas as pd

from nudge_core.reporting.canvas import BLUE, GREY, INK, MUTED, STYLE, colour, room_for
from nudge_core.reporting.labels import heading

WIDTH = 374  # points, as wide as the other plots
TOP = 32
MONTHS_ACROSS = 7


class _Chart:
    def __init__(self, title: str, height: int) -> None:
        size = {"width": f"{WIDTH}pt", "height": f"{height}pt", "viewBox": f"0 0 {WIDTH} {height}"}
        font = {"font-family": ", ".join([*STYLE["font.sans-serif"], "sans-serif"]), "fill": INK}
        self._svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
        self.box(0, 0, WIDTH, height, "white")
        self.write(title, 7.5, 20, 11.5)

    def write(self, text: str, x: float, y: float, size: float = 9.5, anchor: str = "start", fill: str = INK) -> None:
        style = {"font-size": f"{size}", "text-anchor": anchor, "fill": fill}
        SubElement(self._svg, "text", style, x=f"{x:.1f}", y=f"{y:.1f}").text = text

    def box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        SubElement(
            self._svg, "rect", x=f"{x:.1f}", y=f"{y:.1f}", width=f"{width:.1f}", height=f"{height:.1f}", fill=fill
        )

    def band(self, left: float, start: float, end: float, height: float, fill: str, opacity: float) -> None:
        """From `start` at the left margin to `end` at the right one."""
        right, middle = WIDTH - left, WIDTH // 2
        there = f"M{left} {start:.1f} C{middle} {start:.1f} {middle} {end:.1f} {right} {end:.1f} v{height:.1f}"
        back = f"C{middle} {end + height:.1f} {middle} {start + height:.1f} {left} {start + height:.1f} z"
        SubElement(self._svg, "path", d=f"{there} {back}", fill=fill, opacity=f"{opacity}")

    def __str__(self) -> str:
        return tostring(self._svg, encoding="unicode")


def by_month(title: str, values: Mapping[date, float]) -> str:
    """The last month stands out against those before."""
    chart, step, floor = _Chart(title, 200), WIDTH / max(len(values), MONTHS_ACROSS), 176
    unit = (floor - TOP - 14) / (max(values.values()) or 1)
    for back, (month, value) in enumerate(reversed(list(values.items()))):
        middle = WIDTH - step * (back + 0.5)
        chart.box(middle - 0.35 * step, floor - value * unit, 0.7 * step, value * unit, GREY if back else BLUE)
        chart.write(f"{value:,.0f}", middle, floor - value * unit - 4, 9 if value < 1e7 else 8, "middle")
        chart.write(f"{month:%b %y}", middle, floor + 14, 10.5, "middle", MUTED)
    return str(chart)


def ranking(title: str, values: Mapping[str, float], pattern: str = "{:,.0f}") -> str:
    ranked = sorted(values.items(), key=lambda item: -item[1])
    names = [heading(name)[:28] for name, _ in ranked]
    left, low, high = 72 * room_for(names), min(0, 0, *values.values()), max(0, 0, *values.values())
    chart, unit = _Chart(title, 40 + 16 * max(len(ranked), 2)), 0.75 * (WIDTH - left) / (high - low or 1)
    for place, (name, (_, value)) in enumerate(zip(names, ranked, strict=True)):
        top, start, length = TOP + 16 * place, left + (min(value, 0) - low) * unit, abs(value) * unit
        chart.write(name, left - 4, top + 9, 10.5, "end", MUTED)
        chart.box(start, top, length, 11, BLUE)
        chart.write(pattern.format(value), start + length + 3, top + 9)
    return str(chart)


def flow(title: str, matrix: pd.DataFrame, names: Mapping[str, str]) -> str:
    """Last month's states on the left and this month's on the right. Those who moved are drawn stronger."""
    before, after = (matrix.groupby(side).customers.sum() for side in ("from_state", "to_state"))
    margin, gap, unit = 130, 26, 120 / max(matrix.customers.sum(), 1)
    chart = _Chart(title, TOP + 124 + gap * max(len(before), len(after)))

    def shade(state: str) -> str:
        return colour(int(state) if state.isdigit() else -1)

    def column(sizes: pd.Series, x: int, label_x: int, anchor: str) -> dict[str, float]:
        tops = TOP - gap / 2 + (unit * sizes + gap).cumsum() - unit * sizes
        for state, top, size in zip(sizes.index, tops, sizes, strict=True):
            chart.box(x, top, 4, max(unit * size, 0.5), shade(state))
            lines = wrap(f"{shorten(names.get(state, state.capitalize()), 36, placeholder='…')} ({size:,})", 22)
            for number, line in enumerate(lines):
                chart.write(line, label_x, top + unit * size / 2 + 11 * (number - len(lines) / 2) + 9, anchor=anchor)
        return dict(tops)

    starts = column(before, margin - 4, margin - 8, "end")
    ends = column(after, WIDTH - margin, WIDTH - margin + 8, "start")
    for was, now, customers in matrix[["from_state", "to_state", "customers"]].itertuples(index=False):
        chart.band(margin, starts[was], ends[now], max(unit * customers, 0.3), shade(was), 0.18 if was == now else 0.75)
        starts[was] += unit * customers
        ends[now] += unit * customers
    return str(chart)
