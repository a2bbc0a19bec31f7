"""The files of a new project."""

from importlib.resources import files
from pathlib import Path

from nudge_core.errors import ConfigError


def add_template(folder: Path, name: str) -> Path:
    """Copy a shipped file into `folder`, unless it has one of that name."""
    path = folder / name
    if not path.exists():
        path.write_bytes((files("nudge_dagster") / "templates" / name).read_bytes())
    return path


def start_project(folder: Path) -> None:
    if (folder / "nudge.toml").exists():
        raise ConfigError(f"{folder / 'nudge.toml'} exists already, and was left as it is.")
    (folder / "transactions").mkdir(parents=True, exist_ok=True)
    for name in ("nudge.toml", "workspace.yaml", "dagster.yaml"):
        add_template(folder, name)
