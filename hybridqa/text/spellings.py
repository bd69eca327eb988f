"""What the word flags need to know of each word.

Stored models depend on these rules: a change to them needs a new `format_version`.
"""

import re
from collections.abc import Callable

import numpy as np

from hybridqa.text.tokenizer import lookup_form

_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:ations?|ions?|ing|ie[sd]|ers?|e[sd]?|ly|s|y)$")
_STEM_LETTERS = 6
LOWER_CASE = 1  # the column that numbers it


def spelling_table(words: list[str]) -> np.ndarray:
    """`[words, 6]`: numbers for the spelling, its lower case and its stem, then three shapes."""
    numbers: dict[str, int] = {}
    cells = spelling_cells(words, lambda text: numbers.setdefault(text, len(numbers)))
    return np.array(cells, np.int32).reshape(-1, 6)


def spelling_cells(words: list[str], number: Callable[[str], int]) -> list[int]:
    cells: list[int] = []
    for word in words:
        form = lookup_form(word)
        cells += (
            number(word),
            number(form),
            number(stem(form)),
            word[0].isupper(),
            len(word) > 1 and word.isupper(),
            not word.isalpha() and any(map(str.isdigit, word)),
        )
    return cells


def stem(form: str) -> str:
    """Rough, and meant for English. A number stays whole."""
    return _ENDING.sub("", form)[:_STEM_LETTERS] if form.isalpha() else form
