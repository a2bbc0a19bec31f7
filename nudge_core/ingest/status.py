"""Rows of a statement that moved no money: those that aren't posted, and lines that only state a balance or a total."""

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
_BALANCE = "balance bal s.?a.?l.?d.?o sdo solde (anfangs|end)saldo kontostand (brought|carried).forward"
_BESIDE_A_BALANCE = """opening closing starting start beginning ending end previous last initial final available current
    ledger statement daily account brought carried forward fwd b c f d from page dated on at as of anterior ant inicial
    atual actual total parcial dispon[ií]vel do dia em da de a conta corrente bloqueado bloq per[ií]odo m[eê]s liberar
    limite movimenta[cç][aã]o cta apl aplic aut autom[aá]ticas? invest f[aá]cil contamax ancien nouveau au am iniziale
    finale (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"""
# Total alone sells fuel, and a bank's `TOTAL CHARGES` are real money.
_TOTALLED = """deposits additions withdrawals subtractions credits debits purchases payments fees interest card entradas
    sa[ií]das cr[eé]ditos d[eé]bitos compras lan[cç]amentos fatura geral"""
_BESIDE_A_TOTAL = "and other for this period charged in ending de da do dos das nacionais internacionais"
_GAP = r"[^\pL]"


def _any(*listed: str) -> str:
    return f"(?:{'|'.join(word for words in listed for word in words.split())})"


def _line(head: str, *beside: str) -> str:
    return f"(?:{_any(*beside)}{_GAP}+)*{head}(?:{_GAP}+{_any(*beside)})*"


# Lines of such words alone, but for dates and figures. A shop may be called New Balance, and a balance transfer is
# real money.
_OF_A_BALANCE = _line(_any(_BALANCE), _BESIDE_A_BALANCE, _BALANCE)
_OF_A_TOTAL = f"subtotal|total{_GAP}+{_line(_any(_TOTALLED), _BESIDE_A_TOTAL, _TOTALLED)}"
BALANCE_LINE = f"(?i){_GAP}*(?:{_OF_A_BALANCE}|{_OF_A_TOTAL}){_GAP}*"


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
