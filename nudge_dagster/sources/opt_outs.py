"""The opt-out list: a file of `customer_id` and, optionally, `topic`."""

import re

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.holds import EVERY_TOPIC, OPT_OUTS
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source, fold
from nudge_core.settings import unknown
from nudge_dagster.config import Project
from nudge_dagster.sources.files import open_list, reading

ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+")


class OptOutSource(Source):
    fields = ("customer_id", "topic")


def read_opt_outs(con: sql.Connection, project: Project) -> pa.Table:
    """Anything unclear is an error: guessing would send a message to someone who asked for none."""
    location = project.config.alerts.opt_outs
    if location is None:
        return OPT_OUTS.empty_table()
    source = OptOutSource(path=location)
    with reading(location):
        picked, texts = open_list(con, project.root, project.root / location, source, required=["customer_id"])
        topic = texts.get("topic", "NULL")
        listed = sql.query(
            con,
            f"""SELECT DISTINCT {texts["customer_id"]} AS id,
                    coalesce({topic}, '{EVERY_TOPIC}') AS named
                FROM picked WHERE id IS NOT NULL ORDER BY id, named""",
            picked=picked,
        )
        if any(ROUNDED_ID.fullmatch(listed_id) for listed_id in listed["id"].to_pylist()):
            raise SourceError("customer_id has numbers like 1.23E+15, which have lost digits; save the column as text")
        topics = {fold(rule.id): rule.topic for rule in project.rules}
        topics |= {fold(topic): topic for topic in (*topics.values(), *project.config.taxonomy.spending, EVERY_TOPIC)}
        topics["*"] = EVERY_TOPIC
        named = listed["named"].to_pylist()
        for name in dict.fromkeys(named):
            if fold(name) not in topics:
                raise SourceError(unknown("topic", name, sorted(set(topics.values()))))
    return pa.table([listed["id"], [topics[fold(name)] for name in named]], schema=OPT_OUTS)
