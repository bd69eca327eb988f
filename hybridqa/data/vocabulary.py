"""From words to rows of a table of vectors."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from hybridqa.data.tokenizer import lookup_form, plain_form


class WordVectors:
    """Gives every word a vector: the table's, or else one derived from its spelling."""

    def __init__(self, words: list[str], table: Tensor, spread: float) -> None:
        self.words = words  # in lookup form
        self.table = table
        self.spread = spread  # the standard deviation of the table, and so of a derived vector
        self.size = table.shape[1]
        self._rows = dict(zip(words, range(len(words)), strict=True))

    def row(self, word: str) -> int | None:
        form = lookup_form(word)
        row = self._rows.get(form)
        return self._rows.get(plain_form(form)) if row is None else row

    def table_for(self, words: list[str]) -> Tensor:
        rows = [self.row(word) for word in words]
        table = self.table[torch.tensor([row or 0 for row in rows], dtype=torch.int64)]
        if unknown := [index for index, row in enumerate(rows) if row is None]:
            table[unknown] = self._spelled([words[index] for index in unknown])
        return table

    def _spelled(self, words: list[str]) -> Tensor:
        """Uniform noise from a hash, which unlike a library's generator can never change."""
        spellings = (lookup_form(word).encode("utf-8", "surrogatepass") for word in words)
        noise = b"".join(hashlib.shake_128(s).digest(2 * self.size) for s in spellings)
        uniform = np.frombuffer(noise, "<i2").reshape(-1, self.size).astype(np.float32)
        return torch.from_numpy(uniform) * (self.spread * 3**0.5 / 2**15)


class Lexicon(dict[str, int]):
    """Numbers the words of some texts, so that their table holds only the rows they need."""

    def __missing__(self, word: str) -> int:
        self[word] = len(self)
        return self[word]

    def encode(self, words: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, words), np.int32)
