"""The overrides file: the user's corrections to merchants and categories."""

from pydantic import ValidationError

from nudge_core import sql
from nudge_core.enrichment.settings import Override
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source, fold
from nudge_core.settings import explain_invalid, unknown
from nudge_core.taxonomy import SUBCATEGORIES
from nudge_dagster.config import Project
from nudge_dagster.sources.files import open_list, reading


class OverrideSource(Source):
    fields = tuple(Override.model_fields)


def read_overrides(con: sql.Connection, project: Project) -> tuple[Override, ...]:
    """In the file's order. A line that can't be followed is an error, since it would otherwise do nothing unseen."""
    location, categories = project.config.enrichment.overrides, project.config.taxonomy.categories
    if location is None:
        return ()
    source = OverrideSource(path=location)
    ours = {fold(word): word for word in (*categories, *SUBCATEGORIES, "in", "out")}
    with reading(location):
        picked, texts = open_list(con, project.root, project.root / location, source, required=())
        fields = [f"{found} AS {sql.name(field)}" for field, found in texts.items()]
        text = f"SELECT {', '.join(['source_row', *fields])} FROM picked ORDER BY source_row"
        overrides = []
        for line in sql.query(con, text, picked=picked).to_pylist():
            row = line.pop("source_row")
            for field in ("category", "subcategory", "direction"):
                line[field] = line.get(field) and ours.get(fold(line[field]), line[field])
            if line["category"] not in (*categories, None):
                raise SourceError(f"row {row}: {unknown('category', line['category'], categories)}")
            try:
                overrides.append(Override(**line))
            except ValidationError as error:
                raise SourceError(f"row {row}: {explain_invalid(error)}") from None
    return tuple(overrides)
