"""Rows of a statement that moved no money: those that aren't posted, and lines that only state the balance."""

from collections.abc import Mapping

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import fold

WORDS = {
    "posted": "posted booked book cleared completed complete settled processed approved success successful succeeded "
    "paid executed done ok confirmed captured refunded efetivado efetivada confirmado confirmada liquidado liquidada "
    "aprovado aprovada concluido concluído concluida concluída processado processada pago paga lancado lançado gebucht",
    "pending": "pending pdng authorized authorised authorization authorisation hold onhold processing scheduled "
    "uncleared reserved pendente agendado agendada autorizado autorizada emprocessamento pendiente vorgemerkt",
    "declined": "declined denied rejected refused failed negado negada recusado recusada rejeitado rejeitada",
    "cancelled": "cancelled canceled void voided reverted expired cancelado cancelada anulado anulada",
}
NOT_POSTED = ("pending", "declined", "cancelled")
# The whole text, but for a date or a figure. A shop may be called New Balance, and a balance transfer is real money.
BALANCE_LINE = (
    r"(?i)\W*((opening|closing|starting|start|beginning|ending|end|previous|initial|final|available|current|ledger"
    r"|statement|daily|account) balance|balance( (brought|carried))? ?(forward|fwd|[bc]/[fd])|(brought|carried) forward"
    r"|s ?a ?l ?d ?o( (anterior|inicial|final|atual|actual|total|parcial|dispon[ií]vel|do|dia|em|da|conta|corrente"
    r"|bloqueado))*|sdo cta/apl[a-z ]*|(anfangs|end)saldo|(ancien|nouveau) solde)( (on|at|as at|as of|em))?[\W\d]*"
)


def meaning_of(word: str, mapping: Mapping[str, str]) -> str | None:
    """Which of our four statuses the bank's word is, by its own `mapping` or else by ours."""
    known = {each: status for status, words in WORDS.items() for each in words.split()}
    return (known | {fold(theirs): ours for theirs, ours in mapping.items()}).get(fold(word))


def read_statuses(con: sql.Connection, rows: sql.Table, text: str, mapping: Mapping[str, str]) -> dict[str, str]:
    """The meaning of each value of the SQL `text`. Guessing at an unknown one might count money that never moved."""
    first = f"SELECT {text} AS word, min(source_row) AS row FROM rows GROUP BY word HAVING word NOTNULL ORDER BY row"
    found = {}
    for seen in sql.query(con, first, rows=rows).to_pylist():
        if (meaning := meaning_of(seen["word"], mapping)) is None:
            raise SourceError(
                f"the status {seen['word'][:30]!r} on row {seen['row']} is unknown; "
                f"map it under `statuses` as one of {', '.join(WORDS)}"
            )
        found[seen["word"]] = meaning
    return found
