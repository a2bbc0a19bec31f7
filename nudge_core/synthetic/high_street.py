"""The merchants of the raw bank: a few real chains, and many invented shops that no word list has."""

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array

CITIES = ("SAO PAULO", "RIO DE JANEIR", "BELO HORIZONT", "RECIFE", "CURITIBA", "ITAPIRAMA", "SERRA BONITA")
GIVEN = """
ADRIANA ALINE ANA ANTONIO BRUNO CAMILA CARLOS CLEITON DANIEL DEUSIMAR EDNALVA EDUARDO FERNANDA FRANCISCO GABRIEL
GLEICE IRACEMA JOAO JOSE JULIANA KAUAN LUCAS LUCINEIDE MARCIA MARIA MATEUS NILTON PAULO RAIMUNDA RENATO SANDRA TAINA
UBIRATAN VANESSA WANDERSON
"""
FAMILY = """
ABREU AGUIAR ALVES AMARAL ARAUJO BARRETO BEZERRA BRANDAO CARDOSO COELHO COSTA DIAS FERREIRA FONSECA GOMES GUEDES
LACERDA LIMA LOPES MACHADO MAIA MELO NAKAMURA NEVES OLIVEIRA PACHECO PEIXOTO PEREIRA PIRES RAMOS REZENDE ROCHA SALES
SANTOS SCHMIDT SILVA SIQUEIRA SOARES SOUZA TOLEDO VARGAS XAVIER
"""
SYLLABLES = "BA BRI CA CLE DA DU FI GAL GO JU KE LA LI MA MUN NE NO PA PRA QUE RA RI SO TA TRE VA VI XA ZU"
PROCESSORS = ("PAG*", "MP *", "SUMUP *", "STN*", "PICPAY*", "CPG*")

# Label, code, share of the category's purchases, size of a purchase, words in local shops' names, and chains.
TRADES = pd.DataFrame(
    [
        (
            "food.groceries",
            "5411",
            0.35,
            1.8,
            "SUPERMERCADO|MERCADINHO|MERC|VENDA DO",
            "CARREFOUR|ASSAI ATACADISTA|REDE BOMDIA",
        ),
        ("food.groceries", "5462", 0.20, 0.3, "PADARIA|PANIF|FORNADA|TRIGAL", ""),
        ("food.dining", "5812", 0.30, 0.7, "RESTAURANTE|LANCHONETE|PIZZARIA|CANTINHO|QUITUTES", "MC DONALDS|TIO BRASA"),
        ("food.food_delivery", "5814", 0.15, 0.8, "", "IFOOD|RAPPI"),
        ("home.goods", "5211", 1.00, 1.0, "FERRAGENS|MAT CONSTR|CASA DO", "LEROY MERLIN|CONSTRULAR"),
        ("transport.fuel", "5541", 0.20, 4.0, "AUTO POSTO|POSTO|REDE", "SHELL BOX"),
        ("transport.fares", "4121", 0.70, 0.5, "", "UBER|99APP|VAIJUNTO"),
        ("transport", "7538", 0.10, 2.0, "OFICINA|AUTO PECAS|MARTELINHO", ""),
        ("health", "5912", 0.80, 0.7, "DROGARIA|FARMACIA|BOTICA", "DROGASIL|PAGUE MENOS|VIVABEM"),
        ("health", "8021", 0.20, 2.5, "CLINICA|ODONTO|SORRISO", ""),
        ("education", "5942", 1.00, 1.0, "LIVRARIA|PAPELARIA|SABER", ""),
        ("personal.goods", "5651", 0.35, 1.3, "MODAS|CALCADOS|ESTILO", "LOJAS RENNER|VESTEBEM"),
        ("personal.goods", "5399", 0.35, 1.0, "", "MERCADOLIVRE|SHOPEE|AMAZON"),
        ("personal", "7230", 0.30, 0.7, "BARBEARIA|SALAO|ESPACO", ""),
        ("leisure", "5813", 0.70, 0.9, "BAR|BOTECO|CHOPERIA|TOCA DO", ""),
        ("leisure", "7832", 0.30, 1.1, "BOLICHE|ARENA", "CINEMARK|SYMPLA|TELAVIVA"),
        ("lifestyle", "5947", 0.70, 0.7, "PRESENTES|FLORICULTURA|MIMOS", ""),
        ("lifestyle.goods", "5732", 0.30, 1.7, "ELETRONICOS|INFORMATICA|CELL", "KABUM|TECNOMAIS"),
    ],
    columns=["label", "mcc", "share", "size", "words", "chains"],
).assign(category=lambda trades: trades.label.str.partition(".")[0])
# How those that have no shop appear on a card. A reference follows a final star or space.
ONLINE = {
    "IFOOD": ("IFD*", "IFOOD *IFOOD"),
    "RAPPI": ("DL*RAPPI ", "RAPPI*RAPPI BRASIL"),
    "UBER": ("UBER *TRIP ", "UBER DO BRASIL TECNOLO"),
    "99APP": ("99APP *99APP", "99* POP "),
    "VAIJUNTO": ("VAIJUNTO*", "DL*VAIJUNTO "),
    "MERCADOLIVRE": ("MERCADOLIVRE*", "MP *MERCADOLIVRE"),
    "SHOPEE": ("SHOPEE *", "SHOPEE *"),
    "AMAZON": ("AMAZON BR", "AMAZONMKTPLC*"),
    "SYMPLA": ("SYMPLA*", "PG *SYMPLA "),
}


def pick(rng: np.random.Generator, words: str, count: int) -> pd.Series:
    return pd.Series(rng.choice(words.split(), count), dtype="str")


def invented(rng: np.random.Generator, count: int) -> pd.Series:
    return pick(rng, SYLLABLES, count) + pick(rng, SYLLABLES, count) + pick(rng, SYLLABLES, count)


def full_names(rng: np.random.Generator, count: int) -> pd.Series:
    middle = (pick(rng, FAMILY, count) + " ").where(rng.random(count) < 0.8, "")
    return pick(rng, GIVEN, count) + " " + middle + pick(rng, FAMILY, count)


def _local_names(rng: np.random.Generator, words: list[str], count: int) -> pd.Series:
    """Half say their trade, in words that a list may or may not have. The others are a firm's or the owner's."""
    word = pd.Series(rng.choice(words, count), dtype="str")
    own = invented(rng, count).where(rng.random(count) < 0.8, pick(rng, FAMILY, count))
    firm = invented(rng, count) + " " + pick(rng, "LTDA ME EIRELI COMERCIO", count)
    style = rng.random(count)
    said = (word + " " + own).where((style < 0.4) | word.str.endswith(" DO"), own + " " + word)
    return said.where(style < 0.55, firm.where(style < 0.85, full_names(rng, count)))


class HighStreet:
    """`shops` has each trade's chains, and then its local shops city by city."""

    def __init__(self, rng: np.random.Generator, customers: int) -> None:
        self._per_city = max(3, customers // 100)
        parts = []
        for trade in TRADES.itertuples():
            chains = trade.chains.split("|") if trade.chains else []
            local = _local_names(rng, trade.words.split("|"), self._per_city * len(CITIES)) if trade.words else []
            names = [*chains, *local]
            parts.append(pd.DataFrame({"name": names, "trade": trade.Index, "is_chain": np.isin(names, chains)}))
        shops = pd.concat(parts, ignore_index=True)
        count, is_local = len(shops), ~shops.is_chain
        by_processor = pd.Series(rng.choice(PROCESSORS, count), dtype="str") + shops.name.str.replace(" ", "")
        # Small shops often have a processor's catch-all code.
        code = TRADES.mcc.to_numpy()[shops.trade]
        self.shops = shops.assign(
            label=TRADES.label.to_numpy()[shops.trade],
            mcc=np.where(is_local & (rng.random(count) < 0.1), "8999", code),
            terminal=by_processor.where(is_local & (rng.random(count) < 0.45), shops.name),
            other_terminal=shops.name.map({name: texts[1] for name, texts in ONLINE.items()}),
        )
        online = shops.name.map({name: texts[0] for name, texts in ONLINE.items()})
        self.shops["terminal"] = online.fillna(self.shops.terminal)
        self._first = np.searchsorted(shops.trade, TRADES.index)
        self._chains = shops.groupby("trade").is_chain.sum().to_numpy()

    def choose(self, rng: np.random.Generator, person: Array, trade: Array) -> Array:
        """People keep to a few favourites, in their own city."""
        chains, rank = self._chains[trade], person // len(CITIES) * 5 + rng.geometric(0.45, len(person))
        is_chain = (TRADES.words.to_numpy()[trade] == "") | ((rng.random(len(person)) < 0.35) & (chains > 0))
        local = chains + person % len(CITIES) * self._per_city + rank % self._per_city
        return self._first[trade] + np.where(is_chain, rank % np.maximum(chains, 1), local)
