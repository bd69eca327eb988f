"""What the network needs of each word alone, kept from one question to the next."""

import mmap
import os
import threading
from typing import Any

import numpy as np

from hybridqa.base.errors import InputError
from hybridqa.qa.engine.wiring import table_width
from hybridqa.qa.network.config import FLAGS, NetworkConfig
from hybridqa.text.lexicon import Lexicon
from hybridqa.text.spellings import spelling_table
from hybridqa.text.vocabulary import WordVectors

_BYTES = 64 << 20  # of the tables, which start afresh when they are full
_CHARACTERS = 4_000_000  # of their words, likewise
_NO_ROWS = np.empty(0, np.int64)

_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class _Tables:
    """Rows are only ever added, so a run may read them while another thread adds more."""

    def __init__(self, widths: dict[str, int], capacity: int) -> None:
        self.rows: dict[str, int] = {}
        self.numbers, self.characters, self.capacity = Lexicon(), 0, capacity
        self.arrays = {
            name: _aligned(capacity, width, np.int64 if name == "spellings" else np.float32)
            for name, width in widths.items()
        }


class KnownWords:
    def __init__(self, config: NetworkConfig, vectors: WordVectors, program: Any) -> None:
        self._vectors, self._program = vectors, program
        self._widths = {"table": table_width(config)}
        self._widths |= {"directions": config.vector_size} if config.align_words else {}
        self._widths |= {"spellings": FLAGS} if config.word_flags else {}
        self._capacity = _BYTES // (4 * sum(self._widths.values()))
        self._tables = _Tables(self._widths, 0)

    def find(self, words: list[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Tables, and the row of each of these distinct words in them."""
        with _lock:
            tables, rows = self._tables, self._tables.rows
            new = [word for word in words if word not in rows]
            if len(rows) + len(new) > tables.capacity or tables.characters > _CHARACTERS:
                tables, new = _Tables(self._widths, max(self._capacity, len(words))), words
            if new:
                self._add(tables, new)
            if tables.capacity <= self._capacity:
                self._tables = tables
        return tables.arrays, np.fromiter(map(tables.rows.__getitem__, words), np.int64, len(words))

    def _add(self, tables: _Tables, words: list[str]) -> None:
        vectors, first = self._vectors.table_for(words), len(tables.rows)
        if not np.isfinite(vectors).all():
            raise InputError("the model's word vectors are not finite: it is damaged")
        rows = {name: x[first : first + len(words)] for name, x in tables.arrays.items()}
        if "spellings" in rows:
            rows["spellings"][:] = spelling_table(words, tables.numbers)
        self._program.run({"vectors": vectors, **rows}, _NO_ROWS, (), ())
        tables.rows.update(zip(words, range(first, first + len(words)), strict=True))
        tables.characters += sum(map(len, words))


def _aligned(rows: int, width: int, dtype: type) -> np.ndarray:
    """Mapped, so that it starts on a page, and takes memory only as it fills."""
    memory = mmap.mmap(-1, max(1, rows * width * np.dtype(dtype).itemsize), mmap.MAP_PRIVATE)
    return np.ndarray((rows, width), dtype, memory)
