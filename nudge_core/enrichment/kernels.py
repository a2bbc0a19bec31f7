"""Cached Numba loops over every row or every distinct text. Callers import this when they need it."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

MASK = ord("#")
DATE_MARKS = tuple(b"/-.:")


@njit(cache=True, nogil=True)
def _is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@njit(cache=True, nogil=True)
def _mask_dates(text: NDArray) -> None:
    """Two digits on each side of a mark, even where they touch a word, as in `SOUZA03/09`."""
    for at in range(2, len(text) - 2):
        has_before = text[at - 1] == MASK or (_is_digit(text[at - 1]) and _is_digit(text[at - 2]))
        if has_before and text[at] in DATE_MARKS and _is_digit(text[at + 1]) and _is_digit(text[at + 2]):
            text[at - 2 : at + 3] = MASK
            if at + 4 < len(text) and _is_digit(text[at + 3]) and _is_digit(text[at + 4]):
                text[at + 3 : at + 5] = MASK


@njit(cache=True, nogil=True)
def _mask_word(word: NDArray, digits: int) -> None:
    """A number or a reference goes. A name keeps a short number, as `BET365` does."""
    switches = run = letters = 0
    is_hexadecimal = word.max() <= ord("F")
    for at in range(len(word)):
        switches += at > 0 and _is_digit(word[at]) != _is_digit(word[at - 1])
        run = 0 if _is_digit(word[at]) else run + 1
        letters = max(letters, run)
    if (
        (letters == 0 and digits >= 3)
        or (letters < 6 and switches >= 2 and digits >= 2 and len(word) >= 5)
        or (is_hexadecimal and letters and len(word) >= 4)
    ):
        word[:] = MASK
    elif digits >= 4:
        for at in range(len(word)):
            if letters < 3 or _is_digit(word[at]):
                word[at] = MASK


@njit(cache=True, nogil=True)
def mask_references(data: NDArray, offsets: NDArray) -> None:
    """In place, in UTF-8: ASCII goes to upper case, and dates, numbers and references to as many `#`."""
    for index in range(len(offsets) - 1):
        text = data[offsets[index] : offsets[index + 1]]
        _mask_dates(text)
        start = digits = 0
        for at in range(len(text) + 1):
            byte = text[at] if at < len(text) else 0
            if 97 <= byte <= 122:
                text[at] = byte - 32
            elif _is_digit(byte):
                digits += 1
            elif not (65 <= byte <= 90 or byte >= 128):
                if digits:
                    _mask_word(text[start:at], digits)
                start, digits = at + 1, 0


@njit(cache=True, nogil=True)
def first_customers(people: NDArray, starts: NDArray, group: NDArray, groups: int, most: int) -> NDArray:
    """The rows of each group's first `most` customers, taking them in the order of `people`.

    Customer c has the rows from `starts[c]` to `starts[c + 1]`. A row whose group is negative is in none.
    """
    counts, last = np.zeros(groups, np.int32), np.full(groups, -1, np.int64)
    is_kept = np.zeros(len(group), np.bool_)
    for person in people:
        for row in range(starts[person], starts[person + 1]):
            own = group[row]
            if own >= 0 and (last[own] == person or counts[own] < most):
                counts[own] += last[own] != person
                last[own], is_kept[row] = person, True
    return np.flatnonzero(is_kept)
