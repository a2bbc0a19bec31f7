"""A linear model of a name's letter sequences, for merchants that neither the bank nor the word lists know.

Sequences are hashed, and one counts only if several merchants have it. So a model is plain numbers and holds no name.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from nudge_core.enrichment.lexicon import FOLDER, words_of
from nudge_core.numeric.arrays import Array, Model

if TYPE_CHECKING:
    from scipy import sparse

BITS = 20
LENGTHS = (3, 4, 5, 6)
MIN_MERCHANTS = 3  # that share a sequence
MIN_EXAMPLES = 200
MAX_EXAMPLES = 10_000
PRECISION = 0.9
MIN_THRESHOLD = 0.6
MIN_WITH_A_HINT = 0.6
MIN_SUPPORT = 0.15
FOLDS = 3
PENALTY = 0.05
NEVER = 2.0


def sequences(names: Sequence[str]) -> sparse.csr_array:
    """A row of unit length for each name. Its sequences run over its words, with and without the spaces."""
    from scipy import sparse

    spelled = [f" {' '.join(words)} \n{''.join(words)}\n".encode() for words in map(words_of, names)]
    data = np.frombuffer(b"".join(spelled), np.uint8).astype(np.uint64)
    owner = np.repeat(np.arange(len(names)), [len(each) for each in spelled])
    hashed, is_whole, cells = np.zeros(len(data), np.uint64), np.ones(len(data), bool), []
    for length in range(1, max(LENGTHS) + 1):
        byte = np.roll(data, 1 - length)
        hashed, is_whole = (hashed + byte) * np.uint64(0x9E3779B97F4A7C15), is_whole & (byte != ord("\n"))
        if length in LENGTHS:
            cells.append((owner[is_whole], (hashed[is_whole] >> np.uint64(64 - BITS)).astype(np.int32)))
    rows, columns = map(np.concatenate, zip(*cells, strict=True))
    found = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(len(names), 1 << BITS))
    counts = np.diff(found.indptr)
    found.data = np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype(np.float32)
    return found


def chances(model: Model, found: sparse.csr_array) -> Array:
    """Of each of the model's `labels`. With no intercept, a name with nothing familiar in it gets equal ones."""
    scores = found[:, model["sequences"]] @ model["weights"].astype(np.float32)
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def fit_weights(found: sparse.csr_array, labels: Array, weights: Array | None = None) -> Model:
    from sklearn.linear_model import LogisticRegression

    shared = np.flatnonzero(np.bincount(found.indices, minlength=1 << BITS) >= MIN_MERCHANTS).astype(np.int32)
    fitted = LogisticRegression(alpha=PENALTY, fit_intercept=False, max_iter=300, tol=1e-5)
    fitted.fit(found[:, shared], labels, sample_weight=weights)
    table = fitted.coef_.T if len(fitted.classes_) > 2 else np.outer(fitted.coef_[0], [-0.5, 0.5])
    return {"labels": fitted.classes_.astype(str), "sequences": shared, "weights": table.astype(np.float16)}


def even_weights(labels: Array) -> Array:
    """Halfway to equal classes, so that a name isn't called food merely because most are."""
    _, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    weights = counts[which] ** -0.5
    return weights / weights.mean()


def safe_threshold(chance: Array, is_right: Array, precision: float = PRECISION) -> float:
    """The lowest chance above which enough guesses were right, counting one more as wrong."""
    order = np.argsort(-chance, kind="stable")
    is_safe = np.cumsum(is_right[order]) >= precision * (np.arange(len(order)) + 2)
    return max(float(chance[order][is_safe].min()), MIN_THRESHOLD) if is_safe.any() else NEVER


def fit_to_bank(names: Sequence[str], labels: Array, is_hard: Array, seed: int) -> Model:
    """Empty if the bank has too few labelled merchants.

    The threshold comes from merchants that were held out and are `is_hard`, since only those are left to the model.
    """
    chosen = np.random.default_rng(seed).permutation(len(names))[:MAX_EXAMPLES]
    found, labels, is_hard = sequences([names[at] for at in chosen]), labels[chosen], is_hard[chosen]
    fold = np.arange(len(labels)) % FOLDS
    if len(labels) < MIN_EXAMPLES or any(len(set(labels[fold != each])) < 2 for each in range(FOLDS)):
        return {}
    chance, is_right = np.zeros(len(labels)), np.zeros(len(labels), bool)
    for each in range(FOLDS):
        taught, held = np.flatnonzero(fold != each), np.flatnonzero(fold == each)
        if np.bincount(found[taught].indices, minlength=1).max() < MIN_MERCHANTS:
            return {}
        model = fit_weights(found[taught], labels[taught], even_weights(labels[taught]))
        guesses = chances(model, found[held])
        chance[held], is_right[held] = guesses.max(axis=1), model["labels"][guesses.argmax(axis=1)] == labels[held]
    threshold = safe_threshold(chance[is_hard], is_right[is_hard])
    return {} if threshold == NEVER else fit_weights(found, labels, even_weights(labels)) | {"threshold": threshold}


@cache
def shipped_model() -> Model:
    if not (FOLDER / "model.npz").is_file():
        return {}
    with (FOLDER / "model.npz").open("rb") as file, np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def guess(names: Sequence[str], hints: Array, own: Model, shipped: Model) -> tuple[Array, Array, Array]:
    """For each name: a category or an empty one, a percentage, and whether no model backs its hint.

    A hint is the category that a word suggests. The bank's own model is asked first.
    """
    labels, confidence, is_doubted = (
        np.full(len(names), "", object),
        np.zeros(len(names), int),
        np.full(len(names), bool(own or shipped)),
    )
    found = sequences(names) if len(names) else None
    for model in (own, shipped):
        if model and found is not None:
            guesses, is_hinted = chances(model, found), model["labels"] == hints[:, None]
            best, chance = model["labels"][guesses.argmax(axis=1)], guesses.max(axis=1)
            is_sure = (chance >= model["threshold"]) | ((best == hints) & (chance >= MIN_WITH_A_HINT))
            is_new = is_sure & (labels == "") & (best != "unclassified")
            labels[is_new], confidence[is_new] = best[is_new], np.clip(100 * chance[is_new], 60, 90)
            is_doubted &= (is_hinted & (guesses < MIN_SUPPORT)).any(axis=1)
    return labels, confidence, is_doubted
