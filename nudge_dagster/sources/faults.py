"""Why a month's sources aren't to be trusted."""

from nudge_core import sql
from nudge_core.ingest.feed import USUAL_MONTHS, Volume, feed_faults
from nudge_core.ingest.file_faults import gap_faults, overlapping_feeds, reversed_files, unit_faults
from nudge_core.months import label, month_range, shift
from nudge_dagster.sources.month import SourceMonth
from nudge_dagster.sources.staging import MAX_NAMED, Staging


def _sign_faults(con: sql.Connection, source: SourceMonth, rows: sql.Table) -> list[str]:
    """A feed that says outright that money out is negative is believed, so that one of refunds alone can be read."""
    believed = {
        part.name
        for part in source.parts
        if part.staged.is_adopted
        or ("spending_is_positive" in part.feed.model_fields_set and not part.feed.spending_is_positive)
    }
    names = [name for name in reversed_files(con, rows, source.config.taxonomy) if name not in believed]
    advice = "see spending_is_positive, or money_in where a column gives the direction; each feed has its own"
    return [f"the signs look reversed in {', '.join(names[:MAX_NAMED])} ({advice})"] if names else []


def month_fault(
    staging: Staging,
    source: SourceMonth,
    volume: Volume,
    earlier: list[Volume],
    rejected: dict[str, int],
    disagreeing: list[str],
) -> str | None:
    """Why a month is stopped, and how to accept it; or None. A month that an earlier release made has passed."""
    config, key = source.config, label(source.month)
    if source.month in config.feed.accept or (source.own and all(part.staged.is_adopted for part in source.own)):
        return None
    before = month_range(max(config.start_month, shift(source.month, -USUAL_MONTHS)), shift(source.month, -1))
    history = {month: SourceMonth(config, month, staging.parts.get(month, [])).files for month in before}
    currencies = sorted({currency for part in source.own for currency in part.totals.currencies})
    cut_short = [part.name for part in source.parts if part.key in part.staged.cut_short_in]
    faults = [f"{name} is truncated: it ends in the middle of a row" for name in dict.fromkeys(cut_short)]
    faults += feed_faults(volume, earlier, rejected, currencies, config.feed)
    faults += gap_faults(source.month, source.files, history, config.feed)
    faults += unit_faults(source.files, [file for files in history.values() for file in files])
    with sql.cursor(staging.con) as con:
        rows = source.rows(con)
        faults += _sign_faults(con, source, rows)
        if len({part.feed.name for part in source.own}) > 1:
            faults += overlapping_feeds(con, rows, volume.customers)
    if disagreeing:
        faults.append(f"{' and '.join(disagreeing)} are exports of the same days, but each has rows that another lacks")
    if not faults:
        return None
    gone = [part.name for part in source.own if not part.staged.is_present and any(part.name in f for f in faults)]
    return (
        f"{key} is stopped before any alert: {'; '.join(faults)}. Mend the files and run again; or, if the month "
        f'really is like this, add accept = ["{key}"] under [feed] in nudge.toml.'
    ) + "".join(f" {name} is gone, but its rows count until `nudge withdraw` removes them." for name in gone)
