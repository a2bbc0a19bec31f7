"""All that bears on a month's alerts from outside the data: opt-outs, feedback and decisions, as they stand now."""

from datetime import date
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.alerts.holds import DISPUTED, WITHHELD, Holds
from nudge_core.alerts.ids import resolve_ids
from nudge_dagster.config import Project
from nudge_dagster.delivery.decisions import Decisions
from nudge_dagster.delivery.ledger import Ledger
from nudge_dagster.sources.feedback import read_feedback
from nudge_dagster.sources.opt_outs import read_opt_outs
from nudge_dagster.storage.files import digest


class Standing:
    """Each file is read when it is first needed, and once."""

    def __init__(self, project: Project, con: sql.Connection) -> None:
        self.project, self.con = project, con

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.project.records)

    @cached_property
    def feedback(self) -> pa.Table:
        return read_feedback(self.con, self.project)

    @cached_property
    def _opt_outs(self) -> pa.Table:
        return read_opt_outs(self.con, self.project)

    @cached_property
    def _opt_outs_digest(self) -> str:
        return digest(self._opt_outs.to_pydict())

    def _with_feedback(self, text: str) -> pa.Table:
        ledger = Ledger(self.project.records).rows(self.con)
        return sql.query(self.con, text, ledger=ledger, feedback=self.feedback)

    @cached_property
    def _disputed(self) -> pa.Table:
        return self._with_feedback(
            f"""SELECT DISTINCT month, {", ".join(DISPUTED.names)} FROM ledger JOIN feedback USING (alert_id)
                WHERE outcome = 'not_right' ORDER BY ALL"""
        )

    @cached_property
    def _feedback_by_month(self) -> list[dict]:
        return self._with_feedback(
            """SELECT month, sum(md5_number(alert_id || outcome) >> 64)::VARCHAR AS hash
               FROM ledger JOIN feedback USING (alert_id) GROUP BY month ORDER BY month"""
        ).to_pylist()

    def _for_month(self, month: date) -> dict[str, pa.Table]:
        withheld = [decision.model_dump() for decision in self.decisions.withheld(month)]
        disputed = DISPUTED.empty_table()
        if len(self.feedback):
            disputed = self._disputed.filter(pc.field("month") < month).drop_columns("month")
        return {"disputed": disputed, "withheld": pa.Table.from_pylist(withheld, WITHHELD)}

    def holds(self, month: date, customers: sql.Table) -> Holds:
        return Holds(resolve_ids(self.con, self._opt_outs, customers), **self._for_month(month))

    def holds_digest(self, month: date) -> str:
        return digest(self._opt_outs_digest, [table.to_pydict() for table in self._for_month(month).values()])

    def feedback_digest(self, month: date) -> str:
        """Of what was said about the alerts up to `month`, so that new feedback restates no month before its own."""
        return digest([row for row in self._feedback_by_month if row["month"] <= month] if len(self.feedback) else [])
