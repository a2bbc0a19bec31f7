"""The Dagster instance that the commands and the UI share, so that a run from either shows in both."""

import os
import sys
from pathlib import Path

import click

from nudge_dagster.cli.scaffold import add_template
from nudge_dagster.config import Project, load_project
from nudge_dagster.storage.files import private_folder, write_atomically


def dagster_home(project: Project) -> Path:
    """`$DAGSTER_HOME`, or `.dagster` in the project, under the project's dagster.yaml."""
    if home := os.environ.get("DAGSTER_HOME"):
        return Path(home).expanduser()
    folder, own = private_folder(project.root / ".dagster"), project.root / "dagster.yaml"
    if own.exists():
        write_atomically(folder / "dagster.yaml", own.read_bytes())
    add_template(folder, "dagster.yaml")
    return folder


def serve_ui(config: Path | None, port: int) -> None:
    project = load_project(config)
    home = dagster_home(project)
    workspace = project.root / "workspace.yaml"
    if not workspace.exists():
        workspace = add_template(private_folder(project.root / ".dagster"), "workspace.yaml")
    click.echo(f"Dagster will be at http://127.0.0.1:{port}. Ctrl-C stops it.")
    # Dagster starts its webserver and daemon by name, so this environment's scripts must be on the PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "NUDGE_CONFIG": str(project.path), "DAGSTER_HOME": str(home), "PATH": path}
    command = ["dg", "dev", "--workspace", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    os.chdir(home)
    os.execvpe(command[0], command, environment)
