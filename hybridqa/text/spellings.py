"""What the word flags need to know of each word.

Stored models depend on these rules: a change to them needs a new `format_version`.
"""

import re

import numpy as np

from hybridqa.text.lexicon import Lexicon
from hybridqa.text.tokenizer import lookup_form
from hybridqa.text.word_cache import WordCache

_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:ations?|ions?|ing|ie[sd]|ers?|e[sd]?|ly|s|y)$")
_STEM_LETTERS = 6
LOWER_CASE = 1  # the column that numbers it


def spelling_table(words: list[str], numbers: Lexicon | None = None) -> np.ndarray:
    """`[words, 6]`: numbers for the spelling, its lower case and its stem, then three shapes."""
    numbers = Lexicon() if numbers is None else numbers
    cells: list[int] = []
    for word in words:
        form, root, shapes = _remembered[word]
        cells += numbers[word], numbers[form], numbers[root], *shapes
    return np.array(cells, np.int32).reshape(-1, 6)


def _traits(word: str) -> tuple[str, str, tuple[int, ...]]:
    form = lookup_form(word)
    shapes = word[0].isupper(), len(word) > 1 and word.isupper(), any(map(str.isdigit, word))
    return form, stem(form), tuple(map(int, shapes))


_remembered = WordCache(_traits)


def stem(form: str) -> str:
    """Rough, and meant for English. A number stays whole."""
    return _ENDING.sub("", form)[:_STEM_LETTERS] if form.isalpha() else form
