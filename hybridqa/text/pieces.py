"""Word vectors pooled from a table of word pieces.

Stored models depend on the pooling: a change to it needs a new `format_version`.
"""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers

from hybridqa.base.errors import InputError
from hybridqa.base.files import parse_json
from hybridqa.base.limits import LOOKED_UP_CHARACTERS
from hybridqa.base.streams import read_bytes
from hybridqa.text.vocabulary import WordVectors
from hybridqa.text.word_cache import WordCache


class Shift(NamedTuple):
    """What is still to be done to each row of a table that is mapped as its makers stored it."""

    centre: np.ndarray
    factor: np.float32

    def applied(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre) * self.factor


class PieceTable(WordVectors):
    """A word's vector is the sum of its pieces' rows, over the root of their number."""

    SOURCE = "pieces"

    def __init__(
        self, tokenizer: Path, table: np.ndarray, spread: float, shift: Shift | None = None
    ) -> None:
        super().__init__(table, spread)
        self.folder, self._shift = tokenizer.parent, shift
        self._definition = read_bytes(tokenizer)
        try:
            splitter = tokenizers.Tokenizer.from_str(self._definition.decode("utf-8-sig"))
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"{tokenizer} is damaged, or not a tokenizer ({error})") from None
        splitter.no_padding()
        splitter.no_truncation()
        if splitter.get_vocab_size() > len(table):
            raise InputError(f"{tokenizer} has more pieces than the {len(table):,} vectors")
        model = parse_json(tokenizer, self._definition, "a tokenizer")["model"]
        unknown = model.get("unk_id")
        if model.get("unk_token"):
            unknown = splitter.token_to_id(model["unk_token"])
        self._pieces = WordCache(partial(_split, splitter, unknown))

    def index(self) -> bytes:
        return self._definition

    def whole_table(self) -> np.ndarray:
        return self._shift.applied(self.table) if self._shift else self.table

    def known(self, words: list[str]) -> list[bool]:
        return [bool(self._pieces[word]) for word in words]

    def _lookup(self, words: list[str]) -> tuple[np.ndarray, list[bool]]:
        pieces = [self._pieces[word] for word in words]
        found = self._rows([x[0] if x else 0 for x in pieces])
        longer = [i for i, x in enumerate(pieces) if len(x) > 1]
        if longer:
            counts = np.array([len(pieces[i]) for i in longer])
            rows = self._rows(list(chain.from_iterable(pieces[i] for i in longer)))
            sums = np.add.reduceat(rows, counts.cumsum() - counts)
            found[longer] = sums / np.sqrt(counts, dtype=np.float32)[:, None]
        return found, list(map(bool, pieces))

    def _rows(self, pieces: list[int]) -> np.ndarray:
        rows = self.table[np.array(pieces, np.int64)].astype(np.float32, copy=False)
        return self._shift.applied(rows) if self._shift else rows


def _split(splitter: tokenizers.Tokenizer, unknown: int | None, word: str) -> list[int]:
    """No pieces if the tokenizer lacks one of them. A space marks a word's start."""
    if len(word) > LOOKED_UP_CHARACTERS:
        return []
    text = " " + word.encode(errors="replace").decode()
    pieces = splitter.encode(text, add_special_tokens=False).ids
    return [] if unknown in pieces else pieces
