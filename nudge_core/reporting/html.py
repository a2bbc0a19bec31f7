"""Self-contained pages from the shipped templates. Every value is escaped, and plots are inert images."""

import base64
from collections.abc import Callable
from typing import Any

import pandas as pd

from nudge_core.reporting.canvas import colour
from nudge_core.reporting.labels import Labels, counted, heading

PATTERNS = {"n": "{:,.0f}", "score": "{:.2f}", "pct": "{:.0%}", "pct1": "{:.1%}", "points": "{:+.1%}", "text": "{}"}


def image_uri(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _or_dash(write: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if pd.isna(value) else write(value)


def render(template: str, labels: Labels, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writers: dict[str, Callable[[Any], str]] = {name: pattern.format for name, pattern in PATTERNS.items()}
    writers |= {
        "code": str,
        "money": labels.money,
        "exact": labels.exact,
        "words": heading,
        "day": lambda when: f"{when.day} {when:%b %Y}",
    }
    writers["change"] = lambda count: f"{count:+,}".replace("-", "\N{MINUS SIGN}") if count else "0"
    environment.filters |= {name: _or_dash(write) for name, write in writers.items()}
    environment.filters |= {"image": image_uri, "colour": colour, "counted": counted}
    return environment.get_template(template).render(labels=labels, **values)
