"""Self-contained pages from the shipped templates. Every value is escaped, and plots are inert images."""

import base64
from typing import Any

import pandas as pd

from nudge_core.reporting.canvas import colour


def image_uri(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _formatter(pattern: str) -> Any:
    return lambda value: "\N{EN DASH}" if pd.isna(value) else pattern.format(value)


def render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    patterns = {"n": "{:,.0f}", "cents": "{:,.2f}", "score": "{:.2f}", "pct": "{:.0%}", "pct1": "{:.1%}", "text": "{}"}
    environment.filters |= {name: _formatter(pattern) for name, pattern in patterns.items()}
    environment.filters |= {"image": image_uri, "colour": colour, "words": lambda key: str(key).replace("_", " ")}
    return environment.get_template(template).render(**values)
