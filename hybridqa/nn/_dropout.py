"""Dropout that is cheap on a CPU, where torch's own spends most of its time drawing the mask."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16  # an element's fate takes 16 random bits, so rates are multiples of 1 / 65,536


def dropout(*parts: Tensor, rate: float) -> Tensor:
    """Joins `parts` along their last dimension and drops each element with probability `rate`."""
    x = parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
    if rate == 0:
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return torch.nn.functional.dropout(x, rate)
    return x * _mask(x.shape, rate, x.dtype)


def _mask(shape: torch.Size, rate: float, dtype: torch.dtype) -> Tensor:
    seed = int(torch.randint(2**62, ()))  # so torch's seed and saved state govern the mask
    count = shape.numel()
    bits = np.random.SFC64(seed).random_raw((count + 3) // 4).view(np.uint16)[:count]
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    keep = torch.from_numpy((bits >= dropped).view(np.uint8))
    return keep.to(dtype).mul_(_LEVELS / (_LEVELS - dropped)).view(shape)
