"""Guessing which of our fields a bank's headers are. A guess is only ever shown, for a person to confirm."""

import json
import re
import unicodedata
from collections.abc import Collection

# Patterns over a header's words. The first field that fits a header takes it.
SIGNS = {
    "mcc": r"\bmcc\b|merchant category",
    "status": r"\b(status|situacao|estado da)\b",
    "balance": r"\b(balance|bal|saldo|solde)\b",
    "currency": r"\b(currency|ccy|moeda|moneda)\b",
    "timestamp": r"\b(date|datetime|time|ts|data|dt|fecha|datum|buchung)\b",
    "debit": r"^(debit|debito|paid out|money out|withdrawals?)( amount)?$",
    "credit": r"^(credit|credito|paid in|deposits?)( amount)?$",
    "amount": r"\b(amount|amt|value|valor|vl|vlr|importe|betrag|montant)\b",
    "category": r"\b(category|categoria)\b",
    "description": r"\b(description|descriptor|desc|narrative|details|memo|historico|descricao|concepto|libelle)\b",
    "merchant": r"\b(merchant|payee|counterparty|estabelecimento)\b",
    "customer_id": r"\b(customer|cust|client|cliente|holder|cardholder|member|user|cpf|titular)\b(?! name)",
    "account_id": r"\b(account|acct|conta|iban|card|cartao|cuenta|konto)\b(?! (type|name))",
    "transaction_id": r"\b(txn|trans|transaction|lancamento|transacao)\b.*\b(id|ref|no|number)\b|^(id|reference|nsu)\b",
}


def _words(header: str) -> str:
    plain = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).encode("ascii", "ignore")
    return " ".join(re.findall(r"[a-z]+", plain.decode().lower()))


def propose_columns(headers: Collection[str], fields: Collection[str]) -> str:
    """Entries for `columns` that map some of the `headers` to some of the `fields`; empty if none looks like any."""
    found: dict[str, str] = {}
    for header in headers:
        field = next((field for field, signs in SIGNS.items() if re.search(signs, _words(header))), "")
        if field in fields:
            found.setdefault(field, header)
    return ", ".join(f"{field} = {json.dumps(header, ensure_ascii=False)}" for field, header in found.items())
