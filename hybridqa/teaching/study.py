"""Trains on the written questions, and keeps what the reader knew before."""

from pathlib import Path

import torch

from hybridqa.base.folder import WEIGHTS, write_final_weights
from hybridqa.base.weights import read_tensors
from hybridqa.model import store
from hybridqa.training.reader import task

_RECIPE = {"optimizer": "muon", "lr": 1e-3, "batch_size": 64, "epochs": 3}
_RECIPE |= {"rivals": 0.5, "retype": 0.35}
_LEARNED = 0.2  # of the way to the trained weights; further on, they read people's wording worse


def train(run: Path, questions: Path, first: Path, device: torch.device | str | None) -> None:
    given = {"train": str(questions), "init": str(first), "device": device and str(device)}
    task.train(run, resume=True, **given, **_RECIPE)


def save(out: Path, run: Path, first: Path) -> None:
    """Weights between the two keep most of what each knows, with no need of the old data."""
    old, new = (read_tensors(folder / WEIGHTS)[0] for folder in (first, run))
    weights = {name: old[name].float().lerp(x, _LEARNED).numpy() for name, x in new.items()}
    more = {"products": "int8"} if store.wants_int8(first) else {}
    store.save_description(out, store.read_config(run), store.load_vectors(run), **more)
    write_final_weights(out, weights)
