"""Train the shipped text model on public merchant names, and measure the reading of text alone.

python -m benchmarks.descriptors DATA [--train]

DATA/descriptors has toronto.parquet (City of Toronto, Open Government Licence - Toronto) and brazil.parquet (the
Receita Federal's company register). Neither has our categories: the mappings from their codes are model-labelled.
Figures come from five folds, so each merchant is read by a model that hasn't seen it. `--train` rewrites the model.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment import text_model
from nudge_core.enrichment.categories import read_categories
from nudge_core.enrichment.directory import open_directory
from nudge_core.enrichment.lexicon import FOLDER
from nudge_core.enrichment.texts import Texts, read_texts
from nudge_core.ingest import mcc
from nudge_core.numeric.arrays import Array, Model
from nudge_core.numeric.coded import Coded
from nudge_core.taxonomy import Taxonomy

FOLDS = 5
MAX_OF_A_CLASS = 2_500
KEPT_SEQUENCES = 30_000
THRESHOLD = 0.9
# The beginnings of Brazil's activity codes (CNAE). A longer one wins. Firms that don't sell to people have none.
ACTIVITIES = {
    "food": "1091 4711 4712 4721 4722 4724 47296 5611 5612 5620",
    "home": "351 3600 4741 4742 4743 4744 4753 4754 4759 6810 6821 6822 8112",
    "transport": "4511 4520 4530 454 4731 4732 4921 4922 4923 4929 5221 5222 5223 7711",
    "health": "4771 4773 4774 86",
    "education": "4761 85",
    "communication": "5310 61",
    "personal": "4772 4781 4782 9601 9602",
    "leisure": "511 5510 5590 5611204 5611205 5914 7911 7912 9001 93 4763",
    "lifestyle": "4723 4751 4752 4783 4789001 4789002",
}


def public_names(data: Path) -> pd.DataFrame:
    """One row to a merchant: its `set`, `description` and `category`."""
    toronto = pd.read_parquet(data / "descriptors" / "toronto.parquet")
    toronto = toronto.sort_values(["rows", "description"], ascending=[False, True]).drop_duplicates("stem")
    toronto["category"] = mcc.look_up(toronto.mcc.astype(int), mcc.RANGES)
    brazil = pd.read_parquet(data / "descriptors" / "brazil.parquet").drop_duplicates("description")
    starts = sorted(
        ((s, c) for c, listed in ACTIVITIES.items() for s in listed.split()), key=lambda each: -len(each[0])
    )
    brazil["category"] = brazil.cnae.map(lambda code: next((c for s, c in starts if code.startswith(s)), None))
    names = pd.concat([toronto.assign(set="toronto"), brazil.assign(set="brazil")], ignore_index=True)
    return names[["set", "description", "category"]].fillna({"category": "unclassified"})


def texts_of(descriptions: pd.Series) -> Texts:
    lines = Coded.of(pa.chunked_array([pa.array(descriptions, pa.string())]))
    return read_texts(Coded(np.full(len(descriptions), -1), lines.labels[:0]), lines)


def train(names: pd.DataFrame) -> Model:
    """`unclassified` is a class too, so that a firm of no known trade can be taken for one."""
    names = names[names.category.isin(Taxonomy().spending)].sample(frac=1, random_state=0)
    names = names.groupby(["set", "category"]).head(MAX_OF_A_CLASS)
    texts, labels = texts_of(names.description), names.category.to_numpy(str)
    found = text_model.sequences(texts["name"][texts.of_row])
    model = text_model.fit_weights(found, labels, text_model.even_weights(labels))
    kept = np.sort(np.argsort(-np.abs(model["weights"]).max(axis=1), kind="stable")[:KEPT_SEQUENCES])
    return model | {"sequences": model["sequences"][kept], "weights": model["weights"][kept], "threshold": THRESHOLD}


def read_alone(descriptions: pd.Series, model: Model) -> Array:
    """The category of each as money out, at a bank that has taught us nothing."""
    texts, taxonomy = texts_of(descriptions), Taxonomy()
    with sql.connect() as con:
        reading = read_categories(texts, np.ones(len(texts.table), bool), open_directory(con), ({}, model), taxonomy)
    return np.array(taxonomy.categories)[reading.going_out.category[texts.of_row]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", action="store_true")
    given = parser.parse_args()
    names = public_names(given.data)
    if given.train:
        np.savez_compressed(str(FOLDER / "model.npz"), allow_pickle=False, **train(names))
        return
    fold = np.random.default_rng(0).integers(0, FOLDS, len(names))
    names["words alone"], names["words and model"] = read_alone(names.description, {}), ""
    for each in range(FOLDS):
        names.loc[fold == each, "words and model"] = read_alone(
            names.description[fold == each], train(names[fold != each])
        )
    for name, rows in names.groupby("set"):
        known, other = rows[rows.category != "unclassified"], rows[rows.category == "unclassified"]
        for way in ("words alone", "words and model"):
            right, answered = (known[way] == known.category).sum(), (known[way] != "unclassified").sum()
            print(
                f"{name}, {way}: {right / len(known):.1%} of {len(known):,} right, with {right / answered:.1%} "
                f"precision; {(other[way] != 'unclassified').mean():.1%} of {len(other):,} others are given a category"
            )


if __name__ == "__main__":
    main()
