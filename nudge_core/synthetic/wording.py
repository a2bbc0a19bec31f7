"""How the raw bank words its rows. It grew out of three banks, and each customer's account keeps one's style."""

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array

STYLES = 3
NAME_WIDTH = 22
# Before the name, letters of the name that fit, and after it. `@` is the row's day and month.
RAILS = {
    "debit": (("COMPRA CARTAO DEB ", 22, ""), ("RSHOP-", 14, "-@"), ("Compra no débito - ", 22, "")),
    "pix_shop": (("PIX QR CODE ", 24, ""), ("PIX QRS ", 16, "@"), ("Pagamento Pix - ", 40, "")),
    "pix_out": (("PIX ENVIADO ", 24, " @"), ("PIX TRANSF ", 16, "@"), ("Transferência enviada pelo Pix - ", 40, "")),
    "pix_in": (("PIX RECEBIDO ", 24, " @"), ("PIX TRANSF ", 16, "@"), ("Transferência recebida pelo Pix - ", 40, "")),
    "boleto": (("PAGTO BOLETO ", 30, ""), ("PAG TIT ", 20, ""), ("Pagamento de boleto efetuado - ", 40, "")),
    "auto": (("DEB AUTOMATICO ", 30, " @"), ("DA ", 20, ""), ("Débito automático - ", 40, "")),
    "salary": (("CREDITO SALARIO ", 30, ""), ("SISPAG ", 24, ""), ("TED recebida - ", 40, "")),
    "plain": (("", 60, ""),) * STYLES,
}
FIXED = {
    "pension": ("CREDITO BENEFICIO INSS", "PGTO INSS", "Benefício INSS"),
    "cash": ("SAQUE BANCO24HORAS", "SAQUE 24H", "Saque em caixa eletrônico"),
    "fee": ("TARIFA PACOTE SERVICOS", "TAR PACOTE MENSAL", "Tarifa mensal da conta"),
    "overdraft": ("JUROS CHEQUE ESPECIAL", "JUROS LIMITE DA CONTA", "Juros do cheque especial"),
    "bill": ("PAGTO FATURA CARTAO", "INT CARTAO MULTIPLO", "Pagamento de fatura"),
    "bill_credit": ("PAGAMENTO EFETUADO", "PAGTO DEBITO AUTOMATICO", "Pagamento recebido"),
    "revolving": ("ENCARGOS ROTATIVO", "JUROS DE FINANCIAMENTO", "Juros do rotativo"),
    "save": ("APLICACAO CDB", "APL APLIC AUT", "Dinheiro guardado"),
    "unsave": ("RESGATE CDB", "RES APLIC AUT", "Dinheiro resgatado"),
    "to_own": ("TRANSF ENTRE CONTAS", "TBI 0412", "Transferência interna"),
    "loan": ("CREDITO EMPRESTIMO PESSOAL", "CREDIARIO AUTOM", "Empréstimo contratado"),
    "repayment": ("PARCELA EMPRESTIMO", "CREDIARIO AUTOM", "Parcela de empréstimo"),
    "tax": ("PAGTO IPVA", "IPVA SEFAZ", "Pagamento de IPVA"),
}


def fixed(what: str, style: Array) -> pd.Series:
    return pd.Series(FIXED[what], dtype="str").take(style).reset_index(drop=True)


def references(rng: np.random.Generator, count: int) -> pd.Series:
    codes = rng.choice(np.frombuffer(b"0123456789ABCDEF", "S1"), (count, 6)).view("S6").ravel()
    return pd.Series(codes.astype("U6"), dtype="str")


def account_lines(rows: pd.DataFrame, style: Array) -> pd.Series:
    """Of rows with a `rail`, a `text` and a `timestamp`."""
    day, month = (part.astype("str").str.zfill(2) for part in (rows.timestamp.dt.day, rows.timestamp.dt.month))
    lines = []
    for (rail, own_style), text in rows.text.groupby([rows.rail, style]):
        before, width, after = RAILS[rail][own_style]
        line = before + text.str[:width] + after.removesuffix("@")
        lines.append(line + day[text.index] + "/" + month[text.index] if "@" in after else line)
    return pd.concat(lines).reindex(rows.index)


def card_lines(rows: pd.DataFrame) -> pd.Series:
    """Of rows with a `text`, a `city` that may be empty, and a `mark` such as ` 03/10`."""
    name = rows.text.str[:NAME_WIDTH].where(rows.mark == "", rows.text.str[: NAME_WIDTH - 6]) + rows.mark
    placed = name.str.pad(NAME_WIDTH, side="right") + " " + rows.city + " BR"
    return placed.where((rows.city != "") & (rows.mark == ""), name).where(rows.rail != "plain", rows.text)
