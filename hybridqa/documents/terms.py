"""The words by which a passage is found: stems, without those that every text has."""

from typing import Any

import regex

from hybridqa.text.common_words import COMMON
from hybridqa.text.tokenizer import UNSPACED, lookup_form, plain_form
from hybridqa.text.word_cache import WordCache

_WORD = regex.compile(
    rf"[A-Za-z0-9]++(?![^\x00-\x7f])|[{UNSPACED}]|[[\w]--[_{UNSPACED}]]++", regex.V1
)
_NOT_IN_A_TERM = regex.compile(r"[\W_]")
_LONGEST = 40


def terms_of(text: str) -> list[str]:
    """Each holds letters and digits alone, so none can act as syntax in a query."""
    return list(filter(None, map(_terms.__getitem__, _WORD.findall(text))))


def _term(word: str) -> str:
    import Stemmer

    form = _NOT_IN_A_TERM.sub("", plain_form(lookup_form(word[:_LONGEST])).lower())
    stemmer: Any = Stemmer.Stemmer("english", 0)  # threads must not share one
    return "" if form in COMMON else stemmer.stemWord(form)


_terms = WordCache(_term)
