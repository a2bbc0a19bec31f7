"""A real Dagster daemon and webserver on loopback, driven as the UI drives them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import requests

from nudge_dagster.factory import build_definitions

REPOSITORY = {"repositoryName": "__repository__", "repositoryLocationName": "nudge"}
WORKSPACE = f"""
load_from:
  - python_module:
      module_name: {__name__}
      attribute: hurried
      location_name: nudge
      working_directory: {Path(__file__).parents[2]}
"""


@dg.definitions
def hurried():
    """nudge's own, but that the sensor looks every two seconds and the schedule every minute."""
    own = build_definitions()
    (sensor,), (schedule,), job = own.sensors, own.schedules, own.jobs[0]

    @dg.sensor(name=sensor.name, job=job, minimum_interval_seconds=2)
    def watch(context):
        return sensor(context)

    @dg.schedule(name=schedule.name, job=job, cron_schedule="* * * * *")
    def catch_up(context):
        return schedule(context)

    return dg.Definitions(own.assets, [catch_up], [watch], own.jobs, executor=dg.in_process_executor)


@dataclass
class Daemon:
    url: str
    instance: dg.DagsterInstance

    def ask(self, query, **variables):
        answer = requests.post(self.url, json={"query": query, "variables": variables}, timeout=120).json()
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def backfill(self, months, **selection):
        """Gives its status, and its runs in the order of their months."""
        found = self.ask(
            """mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) {
                ... on LaunchBackfillSuccess { backfillId } ... on Error { message } } }""",
            p={"partitionNames": [f"2025-{month:02}-01" for month in months], **selection},
        )
        wait_until(
            lambda: self.instance.get_backfill(found["backfillId"]).status.value.startswith(("COMPLETED", "FAILED"))
        )
        runs = self.instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": found["backfillId"]}))
        return self.instance.get_backfill(found["backfillId"]).status.value, outcomes(runs)

    def start(self, kind, name):
        self.ask(
            f"mutation($s: {kind.title()}Selector!) {{ start{kind.title()}({kind}Selector: $s) {{ __typename }} }}",
            s={**REPOSITORY, f"{kind}Name": name},
        )

    def finished(self, tag, count):
        def runs():
            return [run for run in self.instance.get_runs() if tag in run.tags and run.is_finished]

        wait_until(lambda: len(runs()) >= count)
        return outcomes(runs())

    def red(self, asset):
        query = """query($k: AssetKeyInput!) { assetNodeOrError(assetKey: $k) { ... on AssetNode {
            assetPartitionStatuses { ... on TimePartitionStatuses { ranges { status startKey endKey } } } } } }"""
        ranges = self.ask(query, k={"path": [asset]})["assetPartitionStatuses"]["ranges"]
        return [(each["startKey"][:7], each["endKey"][:7]) for each in ranges if each["status"] == "FAILED"]


def outcomes(runs):
    return sorted((int(run.tags["dagster/partition"][5:7]), run.is_success) for run in runs)


def wait_until(is_done, seconds=400):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline, "the daemon didn't get there"
        time.sleep(0.5)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve(project):
    (project / "workspace.yaml").write_text(WORKSPACE)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = [sys.executable, "-m", "nudge_dagster", "ui", "--port", str(port)]
    with (project / "ui.log").open("w") as log:
        process = subprocess.Popen(command, cwd=project, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_until(lambda: process.poll() is not None or _is_listening(port))
        assert process.poll() is None, (project / "ui.log").read_text()
        with dg.DagsterInstance.from_config(str(project / ".dagster")) as instance:
            yield Daemon(f"http://127.0.0.1:{port}/graphql", instance)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
