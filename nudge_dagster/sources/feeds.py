"""Which feed a stored file belongs to today, and whether today's settings still read it as it was read."""

import os
from pathlib import Path, PurePath

from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source, TransactionSource
from nudge_core.ingest.status import meaning_of
from nudge_dagster.config import Config, Project
from nudge_dagster.sources import postgres, s3
from nudge_dagster.sources.catalog import Staged
from nudge_dagster.sources.origins import Origin, find_origins
from nudge_dagster.storage.files import digest

# What these change is derived from the stored rows, or checked against them.
NOT_READING = {"path", "postgres", "name", "categories", "statuses", "decimals"}


def reading_of(config: Config, source: Source) -> str:
    return digest(source.model_dump(exclude=NOT_READING, exclude_defaults=True), config.timezone)


def mapping_of(config: Config, feed: TransactionSource) -> str:
    """What an adopted source was read with. It has lost the bank's categories, so their mapping is part of that."""
    return digest(reading_of(config, feed), feed.categories, config.taxonomy.categories)


def present_files(project: Project) -> dict[str, tuple[TransactionSource, Origin]]:
    """The files that the feeds name. A feed may have none: they can all be archived."""
    found: dict[str, tuple[TransactionSource, Origin]] = {}
    for feed in project.config.transactions:
        for name, origin in find_origins(project, feed).items():
            if name in found:
                raise SourceError(f"{name} is in the feeds {found[name][0].name!r} and {feed.name!r}; narrow a `path`.")
            found[name] = feed, origin
    return found


def _names(project: Project, feed: TransactionSource, name: str) -> bool:
    if name.startswith(postgres.SCHEME):
        return name.startswith(f"{postgres.SCHEME}{feed.name}/")
    if name.startswith(s3.SCHEME):
        return any(s3.matches(pattern, name) for pattern in feed.patterns)
    for pattern in feed.patterns:
        relative = os.path.relpath(project.root / Path(pattern).expanduser(), project.root)
        if PurePath(name).full_match(relative) or relative in (name, str(PurePath(name).parent)):
            return True
    return False


def feed_of(project: Project, staged: Staged) -> TransactionSource:
    """The feed whose `path` would have the file, else the one that reads as it was read, else the one of its name."""
    config = project.config

    def fit(feed: TransactionSource) -> tuple[bool, ...]:
        reads_alike = staged.reading in (reading_of(config, feed), mapping_of(config, feed))
        return _names(project, feed, staged.name), reads_alike, feed.name == staged.feed

    return max(config.transactions, key=fit)


def is_outdated(config: Config, staged: Staged, feed: TransactionSource) -> bool:
    """Whether the feed would now read the file into other rows than those that are stored."""
    if staged.is_adopted:
        return staged.reading != mapping_of(config, feed)
    is_remapped = any(meaning_of(word, feed.statuses) != meaning for word, meaning in staged.statuses.items())
    return is_remapped or staged.reading != reading_of(config, feed)
