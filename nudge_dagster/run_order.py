"""Runs that were launched together go oldest month first, if they are running at the same time."""

import time

import dagster as dg

# The runs of one tick of the schedule or the sensor share a value of this tag.
BATCH = "nudge/batch"
BACKFILL, PARTITION = "dagster/backfill", "dagster/partition"
RUNNING = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
# A killed run may stay "started". Going ahead is always right: the step then makes the months that it lacks.
MAX_WAIT_SECONDS = 900


def wait_for_earlier_months(context: dg.AssetExecutionContext) -> None:
    """Never for a run that is only queued, which might be waiting for this one's place."""
    tags = context.run.tags
    together = {tag: tags[tag] for tag in (BACKFILL, BATCH) if tag in tags}
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while together and PARTITION in tags and time.monotonic() < deadline:
        running = context.instance.get_run_records(dg.RunsFilter(statuses=RUNNING, tags=together))
        if not any(record.dagster_run.tags.get(PARTITION, "9") < tags[PARTITION] for record in running):
            return
        time.sleep(1)
