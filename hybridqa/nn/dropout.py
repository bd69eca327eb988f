"""Dropout that is cheap on a CPU, where torch's own takes as long as a fused layer."""

import torch
from torch import Tensor

from hybridqa.ops import cpu
from hybridqa.ops.dropout import draw_mask, join_and_drop
from hybridqa.ops.transforms import tracing


def dropout(*parts: Tensor, rate: float) -> Tensor:
    """Joins `parts` along their last dimension and drops each element with probability `rate`."""
    if 0 < rate < 1 and parts[0].is_cpu and not tracing() and not cpu.obstacle():
        return join_and_drop(parts, draw_mask(rate))
    x = parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
    return torch.nn.functional.dropout(x, rate) if rate else x
