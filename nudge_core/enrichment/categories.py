"""A merchant and a category for each text, before anything is known of the customer whose row it is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nudge_core.enrichment import text_model
from nudge_core.enrichment.directory import Directory
from nudge_core.enrichment.labels import MERCHANT, MODEL, SIGN, WORDS, Verdicts
from nudge_core.enrichment.meanings import PAYERS, label_by_text
from nudge_core.enrichment.texts import Texts
from nudge_core.enrichment.trades import AGREED, WEAK
from nudge_core.numeric.arrays import Array, Model
from nudge_core.taxonomy import Taxonomy

GROWTH_FOR_A_FIT, GROWTH_FOR_AN_EARLY_FIT = 1.5, 4


@dataclass(frozen=True)
class Reading:
    """By text. `merchant` is empty where there is none. A `namesake` is a person with the name of a known trader."""

    merchant: Array
    going_out: Verdicts
    coming_in: Verdicts
    is_namesake: Array
    is_private: Array


def examples(directory: Directory, taxonomy: Taxonomy) -> pd.DataFrame:
    """The firms that the bank has labelled, each with its `category`."""
    merchants = directory.merchants
    merchants = merchants.assign(category=merchants.learned.astype(str).str.replace(r"\..*", "", regex=True))
    return merchants[merchants.category.isin(taxonomy.spending) & ~merchants.is_person]


def growth(taught: pd.DataFrame, earlier: Model) -> float:
    """How many times as much there is to learn from as at the last fit."""
    return len(taught) / max(earlier.get("examples", 0), text_model.MIN_EXAMPLES / GROWTH_FOR_AN_EARLY_FIT)


def fit_model(taught: pd.DataFrame, seed: int) -> Model:
    is_hard = (taught.suggestion_confidence <= WEAK).to_numpy()
    text = text_model.fit_to_bank(taught.spelling.tolist(), taught.category.to_numpy(str), is_hard, seed)
    return {"text": text, "examples": len(taught)}


def _guess(names: Array, hints: Array, models: tuple[Model, Model]) -> list[Array]:
    which, distinct = pd.factorize(names + "\n" + hints)
    parts = [each.rpartition("\n") for each in distinct]
    categories = np.array([hint.partition(".")[0] for _, _, hint in parts], str)
    return [found[which] for found in text_model.guess([name for name, _, _ in parts], categories, *models)]


def read_categories(
    texts: Texts, is_needed: Array, directory: Directory, models: tuple[Model, Model], taxonomy: Taxonomy
) -> Reading:
    """Only the texts that are `is_needed`, which some unlabelled row has, go to the models."""
    keys, distinct = pd.factorize(texts["key"])
    found = np.array([directory.find(key) for key in distinct], object)[keys]
    place = directory.merchants.index.get_indexer(found)
    is_listed = place >= 0

    def listed(column: str, otherwise: object) -> Array:
        return np.append(directory.merchants[column].to_numpy(object), [otherwise])[place]

    label, is_worded = label_by_text(texts, is_in=False)
    confidence = np.where(is_worded | (texts["confidence"] <= WEAK), AGREED, texts["confidence"])
    source = np.full(len(label), WORDS)
    # Another spelling of the name may hold the word that this one lost.
    is_lent = (label == "") & (listed("suggestion_confidence", 0) > WEAK)
    label[is_lent], confidence[is_lent] = listed("suggested", "")[is_lent], listed("suggestion_confidence", 0)[is_lent]

    learned = listed("learned", "")
    is_learned = (learned != "") & (learned != "unclassified") & (learned != "income") & ~is_worded
    # The words may have the subcategory too.
    is_finer = np.strings.startswith(
        label.astype(np.dtypes.StringDType()), learned.astype(np.dtypes.StringDType()) + "."
    )
    label = np.where(is_learned & ~is_finer, learned, label)
    confidence[is_learned], source[is_learned] = listed("agreement", 0)[is_learned], MERCHANT

    is_by_transfer = ~texts.table.rail.isin(("purchase", "bill")).to_numpy()
    is_stranger = (texts["rail"] == "transfer") & (texts["key"] != "") & ~texts["is_business"] & ~is_listed
    is_private = (texts["is_person"] & is_by_transfer) | is_stranger
    is_asked = is_needed & (texts["key"] != "") & ~texts["is_person"] & ~is_stranger
    spelling = np.where(is_listed, listed("spelling", ""), texts["name"])
    asked = np.flatnonzero(is_asked & (label == ""))
    label[asked], confidence[asked], _ = _guess(spelling[asked], texts["label"][asked], models)
    source[asked] = MODEL
    unsure = np.flatnonzero(is_asked & (source == WORDS) & (confidence < AGREED))
    label[unsure[_guess(spelling[unsure], label[unsure], models)[2]]] = ""

    label_in, _ = label_by_text(texts, is_in=True)
    is_lender = (label_in == "") & is_learned & ~texts["is_refund"] & ~is_private
    label_in[is_lender] = [PAYERS.get(each, "") for each in label[is_lender]]
    coming_in = Verdicts.of(taxonomy, label_in, np.where(is_lender, MERCHANT, WORDS), AGREED)
    coming_in.set(np.flatnonzero(label_in == ""), "income", SIGN, 0)
    merchant = np.where(is_listed & ~is_private & ~texts["is_tidy"], found, texts["name"])
    going_out = Verdicts.of(taxonomy, label, source, confidence)
    return Reading(merchant, going_out, coming_in, is_private & is_listed & ~is_worded, is_private)
