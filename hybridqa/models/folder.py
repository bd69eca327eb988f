"""A model on disk: a folder of JSON and safetensors files. Nothing in it is a pickle.

Every later release must open what this file writes; tests/fixtures/format1 holds it to that.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from hybridqa._errors import InputError
from hybridqa._files import parse_json, read_bytes, write_atomically, write_json
from hybridqa.data.vocabulary import WordVectors
from hybridqa.models.config import NetworkConfig
from hybridqa.models.hybrid import HybridNetwork

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
VECTORS = "vectors.safetensors"
VOCABULARY = "vocabulary.json"


def save_description(folder: Path, config: NetworkConfig, vectors: WordVectors) -> None:
    """Everything but the weights, which training replaces as it goes."""
    write_json(folder / VOCABULARY, vectors.words, indent=None)
    write_tensors(folder / VECTORS, {"vectors": vectors.table})
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": "hybrid",
        "network": asdict(config),
        "vectors": {"source": "table", "spread": vectors.spread},
    }
    write_json(folder / CONFIG, description)


def save_weights(folder: Path, model: torch.nn.Module) -> None:
    write_tensors(folder / WEIGHTS, dict(model.named_parameters()))  # a shared weight, once


def load_model(folder: Path, backend: str = "auto") -> tuple[HybridNetwork, WordVectors]:
    """The network, on the CPU and ready to answer, and its word vectors."""
    if not (folder / CONFIG).is_file():
        found = f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a model: {found}. Give the --out folder of a run")
    config, spread = read_description(folder)
    weights = read_tensors(folder / WEIGHTS)[0]
    with torch.device("meta"):  # draws no random number, and takes no memory for damaged sizes
        network = HybridNetwork(config, backend)
    _check_fit(network, weights, folder / WEIGHTS)
    for name, parameter in network.named_parameters():  # in place, so shared weights stay shared
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(weights[name].float().clone()))
    return network.eval(), _load_vectors(folder, config.vector_size, spread)


def read_description(folder: Path) -> tuple[NetworkConfig, float]:
    """The network's config, and the spread of its word vectors."""
    description = read_versioned(folder / CONFIG)
    try:
        kinds = description["architecture"], description["vectors"]["source"]
        if kinds != ("hybrid", "table"):
            raise ValueError(f"unknown kind of model {kinds}")
        config = NetworkConfig(**description["network"])
        spread = float(description["vectors"]["spread"])
        if not math.isfinite(spread):
            raise ValueError(f"spread is {spread}")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / CONFIG} is damaged, or from a newer hybridqa ({error!r})"
        ) from None
    return config, spread


def load_weights(model: torch.nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    _check_fit(model, weights, path)
    for name, parameter in model.named_parameters():
        parameter.detach().copy_(weights[name])


def _check_fit(model: torch.nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    parameters = dict(model.named_parameters())
    if odd := parameters.keys() ^ weights.keys():
        raise InputError(f"{path} does not fit the network: only one of them has {min(odd)}")
    for name, parameter in parameters.items():
        if weights[name].shape != parameter.shape:
            shapes = f"{list(weights[name].shape)}, not {list(parameter.shape)}"
            raise InputError(f"{path} does not fit the network: {name} has shape {shapes}")
        if not weights[name].isfinite().all():
            raise InputError(f"{path} is damaged: {name} is not finite")


def read_versioned(path: Path) -> dict[str, Any]:
    content = parse_json(path, read_bytes(path), "a file that hybridqa wrote")
    check_version(path, content.get("format_version") if isinstance(content, dict) else None)
    return content


def check_version(path: Path, version: object) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has no format_version: it is damaged, or not from hybridqa")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade hybridqa"
        )


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    stored = {name: x.detach().cpu().contiguous() for name, x in tensors.items()}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error})") from None


def _load_vectors(folder: Path, size: int, spread: float) -> WordVectors:
    words = parse_json(folder / VOCABULARY, read_bytes(folder / VOCABULARY), "a list of words")
    if not isinstance(words, list) or set(map(type, words)) != {str}:
        raise InputError(f"{folder / VOCABULARY} is damaged; expected a list of words")
    table = read_tensors(folder / VECTORS)[0].get("vectors")
    if table is None or table.shape != (len(words), size):
        raise InputError(f"{folder / VECTORS} does not hold {len(words)} vectors of size {size}")
    return WordVectors(words, table.float(), spread)
