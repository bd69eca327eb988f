"""A model that names its hub vectors, and holds no copy of them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybridqa.base.cache import cache_folder
from hybridqa.base.errors import InputError
from hybridqa.base.files import write_json
from hybridqa.base.folder import mapped_array
from hybridqa.base.streams import read_bytes
from hybridqa.text import hub_tables
from hybridqa.text.pieces import PieceTable, Shift

_BLOCK = 2048  # rows


class Pin(NamedTuple):
    name: str
    revision: str
    sha256: str  # of tokenizer.json, followed by the bytes of the table as it is stored


def pin_of(name: str) -> Pin:
    source = hub_tables.find(name)
    checksum = _checksum(source, hub_tables.bytes_of(hub_tables.read(source)))
    return Pin(name, source.tokenizer.parent.name, checksum)


def read_pinned(pin: Pin) -> PieceTable:
    """With the very bits that training reads. Asks the hub nothing once its cache has the files."""
    source = hub_tables.find(pin.name, pin.revision)
    table = hub_tables.read(source)
    _check(pin, source, hub_tables.bytes_of(table))
    return hub_tables.scaled(source, table)


def map_pinned(pin: Pin) -> PieceTable:
    """The same to a rounding, without torch. Only a file that has changed is read whole."""
    source = hub_tables.find(pin.name, pin.revision)
    table = None if source.extras else mapped_array(source.weights, source.key)
    if table is None or table.ndim != 2:
        return read_pinned(pin)
    entry = cache_folder() / "pins" / f"{hashlib.sha256(repr(pin).encode()).hexdigest()[:32]}.json"
    files = source.tokenizer.stat(), source.weights.stat()
    stamp = [[x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns] for x in files]
    if (shift := _remembered(entry, stamp, table.shape[1])) is None:
        _check(pin, source, table)
        shift = _measured(table)
        with suppress(OSError):  # then it is measured each time
            entry.parent.mkdir(parents=True, exist_ok=True)
            write_json(entry, [stamp, shift.centre.tolist(), float(shift.factor)], indent=None)
    return PieceTable(source.tokenizer, table, hub_tables.spread_of(table.shape[1]), shift)


def _remembered(entry: Path, stamp: list[list[int]], size: int) -> Shift | None:
    with suppress(OSError, ValueError, TypeError):
        stored, centre, factor = json.loads(entry.read_bytes())
        if stored == stamp:
            return Shift(np.array(centre, np.float32).reshape(size), np.float32(factor))
    return None


def _measured(table: np.ndarray) -> Shift:
    centre = table.mean(axis=0, dtype=np.float64).astype(np.float32)
    blocks = (table[i : i + _BLOCK] - centre for i in range(0, len(table), _BLOCK))
    norms = sum(np.linalg.norm(x, axis=1).sum(dtype=np.float64) for x in blocks)
    return Shift(centre, np.float32(hub_tables.NORM * len(table) / norms))


def _check(pin: Pin, source: hub_tables.Source, table: np.ndarray) -> None:
    if _checksum(source, table) != pin.sha256:
        raise InputError(
            f"hf:{pin.name} does not match the model's checksum: the copy in "
            f"{source.tokenizer.parent} is damaged, or of another version. Delete its files to "
            "download them again"
        )


def _checksum(source: hub_tables.Source, table: np.ndarray) -> str:
    digest = hashlib.sha256(read_bytes(source.tokenizer))
    digest.update(table.data)
    return digest.hexdigest()
