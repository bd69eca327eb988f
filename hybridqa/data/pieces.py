"""Word vectors pooled from the input embeddings of a Hugging Face model. No layer of it runs.

Stored models depend on the pooling: a change to it needs a new `format_version`.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import tokenizers
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hybridqa._errors import InputError
from hybridqa._files import parse_json, read_bytes, read_text
from hybridqa.data.hub import UnavailableError, hub_file
from hybridqa.data.vocabulary import WordVectors

_NORM = 5.5  # that of GloVe's 100d vectors, which the network's rates suit
_TABLE_NAMES = ("word_embeddings", "embed_tokens", "tok_embeddings", "wte", "shared", "embedding")
_WEIGHTS = "model.safetensors"
_REMEMBERED_WORDS, _REMEMBERED_LETTERS = 50_000, 24  # common words come early, and are short


class PieceTable(WordVectors):
    """A word's vector is the sum of its pieces' rows, over the root of their number."""

    SOURCE = "pieces"

    def __init__(self, tokenizer: Path, table: Tensor, spread: float) -> None:
        super().__init__(table, spread)
        self._definition = read_text(tokenizer)
        self._remembered: dict[str, list[int]] = {}
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(self._definition)
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"{tokenizer} is damaged, or not a tokenizer ({error})") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        if self._tokenizer.get_vocab_size() > len(table):
            raise InputError(f"{tokenizer} has more pieces than the {len(table):,} vectors")
        model = parse_json(tokenizer, self._definition.encode(), "a tokenizer")["model"]
        self._unknown = model.get("unk_id")
        if model.get("unk_token"):
            self._unknown = self._tokenizer.token_to_id(model["unk_token"])

    def index(self) -> bytes:
        return self._definition.encode()

    def known(self, words: list[str]) -> list[bool]:
        return [bool(pieces) for pieces in self._pieces(words)]

    def _lookup(self, words: list[str]) -> tuple[Tensor, list[bool]]:
        pieces = self._pieces(words)
        counts = np.fromiter(map(len, pieces), np.int64)
        rows = torch.from_numpy(np.fromiter(chain.from_iterable(pieces), np.int64))
        sums = embedding_bag(rows, self.table, torch.tensor(counts.cumsum() - counts), mode="sum")
        roots = torch.from_numpy(counts).clamp(min=1).sqrt()
        return sums / roots[:, None], (counts > 0).tolist()

    def _pieces(self, words: list[str]) -> list[list[int]]:
        return [self._remembered.get(word) or self._split(word) for word in words]

    def _split(self, word: str) -> list[int]:
        """No pieces if the tokenizer lacks one of them. A space marks a word's start."""
        text = " " + word.encode(errors="replace").decode()
        pieces = self._tokenizer.encode(text, add_special_tokens=False).ids
        if self._unknown in pieces:
            return []
        if len(word) <= _REMEMBERED_LETTERS and len(self._remembered) < _REMEMBERED_WORDS:
            self._remembered[word] = pieces
        return pieces


class Pin(NamedTuple):
    """One version of a hub model's vectors, as a model that holds no copy of them names it."""

    name: str
    revision: str
    sha256: str  # of tokenizer.json, followed by the bytes of the table as it is stored


def read_pieces(name: str) -> PieceTable:
    """`name` is a model on the hub, or a folder with its tokenizer.json and safetensors weights."""
    try:
        return _scaled(name, *_files(name, None))
    except UnavailableError as error:
        raise InputError(f"{error}. hf:FOLDER reads a copy on disk") from None


def read_pinned(pin: Pin) -> PieceTable:
    """Asks the hub nothing once the files are in its cache."""
    tokenizer, table = _files(pin.name, pin.revision)
    if _checksum(tokenizer, table) != pin.sha256:
        raise InputError(
            f"hf:{pin.name} does not match the model's checksum: the copy in {tokenizer.parent} "
            "is damaged, or of another version. Delete its files to download them again"
        )
    return _scaled(pin.name, tokenizer, table)


def pin_of(name: str) -> Pin:
    tokenizer, table = _files(name, None)
    return Pin(name, tokenizer.parent.name, _checksum(tokenizer, table))


def _checksum(tokenizer: Path, table: Tensor) -> str:
    digest = hashlib.sha256(read_bytes(tokenizer))
    digest.update(table.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _files(name: str, revision: str | None) -> tuple[Path, Tensor]:
    file = partial(hub_file, name, revision)
    tokenizer = file("tokenizer.json")
    if tokenizer is None:
        raise InputError(f"hf:{name} has no tokenizer.json")
    return tokenizer, _input_embeddings(name, file)


def _scaled(name: str, tokenizer: Path, table: Tensor) -> PieceTable:
    table = table.float()
    table = table - table.mean(dim=0)
    table *= _NORM / table.norm(dim=1).mean()
    if not table.isfinite().all():
        raise InputError(f"hf:{name} has input embeddings that are all alike, or not finite")
    return PieceTable(tokenizer, table, round(_NORM / table.shape[1] ** 0.5, 6))


def _input_embeddings(name: str, file: Callable[[str], Path | None]) -> Tensor:
    path = file(_WEIGHTS)
    if path is None and (index := file(f"{_WEIGHTS}.index.json")):
        shards = parse_json(index, read_bytes(index), "an index of shards").get("weight_map", {})
        path = file(shards[_table_name(name, list(shards))])
    if path is None:
        raise InputError(f"hf:{name} has no {_WEIGHTS}; pickled weights are never opened")
    try:
        with safetensors.safe_open(path, "pt") as stored:
            return stored.get_tensor(_table_name(name, list(stored.keys())))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error})") from None


def _table_name(name: str, keys: list[str]) -> str:
    for wanted in _TABLE_NAMES:
        for key in keys:
            if key.split(".")[-2:] == [wanted, "weight"]:
                return key
    raise InputError(f"hf:{name} has no table of input embeddings that hybridqa knows by name")
