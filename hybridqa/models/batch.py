"""What the hybrid network reads."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    vectors: Tensor  # [words, E], frozen; every batch of a data set shares one table
    passage: Tensor  # [B, n], rows of `vectors`
    question: Tensor  # [B, m]
    passage_lengths: Tensor  # [B]
    question_lengths: Tensor  # [B]
    answers: Tensor  # [B, 2], the first and the last word; only the loss reads it

    def to(self, device: torch.device | str) -> "Batch":
        """This batch on `device`. A copy to a GPU is pinned, so it does not wait for the GPU."""
        if torch.device(device).type != "cuda":
            return Batch(*(x.to(device) for x in self))
        pinned = (x.pin_memory() if x.is_cpu else x for x in self)
        return Batch(*(x.to(device, non_blocking=True) for x in pinned))
