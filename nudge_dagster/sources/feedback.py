"""The feedback files: `alert_id`, and the `outcome` of that alert."""

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source, fold
from nudge_core.reporting.feedback import FEEDBACK, OUTCOMES
from nudge_core.settings import unknown
from nudge_dagster.config import Project
from nudge_dagster.sources.files import find_files, open_list, reading

SPELLINGS = {fold(outcome): outcome for outcome in OUTCOMES} | {"actedon": "acted"}


class FeedbackSource(Source):
    fields = ("alert_id", "outcome")


def read_feedback(con: sql.Connection, project: Project) -> pa.Table:
    """An outcome that isn't known is an error: it might be a customer's "not right" in other words."""
    location = project.config.alerts.feedback
    if location is None:
        return FEEDBACK.empty_table()
    source, parts = FeedbackSource(path=location), []
    for name, path in find_files(project.root, location).items():
        with reading(name):
            picked, texts = open_list(con, project.root, path, source, required=source.fields)
            alert, said = texts["alert_id"], texts["outcome"]
            text = f"SELECT DISTINCT lower({alert}) AS id, {said} AS said FROM picked WHERE said IS NOT NULL"
            listed = sql.query(con, text, picked=picked)
            if not pc.all(pc.match_substring_regex(listed["id"].fill_null(""), "^[0-9a-f]{32}$"), min_count=0).as_py():
                raise SourceError("alert_id has values that aren't an alert's 32 letters and digits")
            spelled = listed["said"].dictionary_encode().combine_chunks()
            for word in spelled.dictionary.to_pylist():
                if fold(word) not in SPELLINGS:
                    raise SourceError(unknown("outcome", word, OUTCOMES))
        ours = pa.array([SPELLINGS[fold(word)] for word in spelled.dictionary.to_pylist()], pa.string())
        parts.append(pa.table([listed["id"], ours.take(spelled.indices)], schema=FEEDBACK))
    return pa.concat_tables(parts)
