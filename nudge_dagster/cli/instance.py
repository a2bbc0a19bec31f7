"""The Dagster instance that the commands and the UI share, so that a run from either shows in both."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import click
from filelock import FileLock, Timeout

from nudge_dagster.cli.scaffold import add_template
from nudge_dagster.config import Project, load_project
from nudge_dagster.storage.files import private_folder, write_atomically

COMMAND, COMMANDS = "nudge/command", "nudge_commands"


def _home(project: Project) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or project.root / ".dagster").expanduser()


def dagster_home(project: Project) -> Path:
    """`$DAGSTER_HOME`, or `.dagster` in the project, under the project's dagster.yaml."""
    if os.environ.get("DAGSTER_HOME"):
        return _home(project)
    folder, own = private_folder(_home(project)), project.root / "dagster.yaml"
    if own.exists():
        write_atomically(folder / "dagster.yaml", own.read_bytes())
    add_template(folder, "dagster.yaml")
    return folder


@contextmanager
def open_instance(home: Path) -> Iterator[Any]:
    import dagster as dg

    with FileLock(private_folder(home) / "setup.lock"):  # two processes can't both create the instance's tables
        instance = dg.DagsterInstance.from_config(str(home))
    with instance:
        yield instance


@contextmanager
def fewer_flushes() -> Iterator[None]:
    """Dagster opens its SQLite files for each event, and SQLite flushes a file when its last connection closes.

    That is half of Dagster's time, so one more connection stays open. A power cut can lose events, but no file.
    """
    from sqlalchemy import Engine, event

    held: dict[str, sqlite3.Connection] = {}

    def hold(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            _, _, path = connection.execute("PRAGMA database_list").fetchone()
            if path not in held and connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                held[path] = sqlite3.connect(path, check_same_thread=False)
                held[path].execute("PRAGMA schema_version").fetchall()  # a connection counts from its first read
            if path in held:
                connection.execute("PRAGMA synchronous = NORMAL")

    event.listen(Engine, "connect", hold)
    try:
        yield
    finally:
        event.remove(Engine, "connect", hold)
        for connection in held.values():
            connection.close()


@contextmanager
def own_runs(home: Path) -> Iterator[dict[str, str]]:
    """Tags for this process's runs. They name a file that it keeps locked, so that others can tell if it has died."""
    lock = private_folder(home / COMMANDS) / f"{uuid4().hex}.lock"
    with FileLock(lock):
        try:
            yield {COMMAND: lock.stem}
        finally:
            lock.unlink(missing_ok=True)


def close_killed_runs(project: Project) -> None:
    """A command that was killed couldn't tell Dagster, which would show its run as started for ever."""
    home = _home(project)
    for lock in (home / COMMANDS).glob("*.lock"):
        with suppress(Timeout), FileLock(lock, timeout=0), open_instance(home) as instance:
            import dagster as dg

            for record in instance.get_run_records(dg.RunsFilter(tags={COMMAND: lock.stem})):
                if not record.dagster_run.is_finished:
                    instance.report_run_failed(record.dagster_run, "The command that ran it was killed.")
            lock.unlink(missing_ok=True)


def serve_ui(config: Path | None, port: int) -> None:
    project = load_project(config)
    home = dagster_home(project)
    close_killed_runs(project)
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
