"""Preparing tensors for the GPU launchers."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor


def dense(x: Tensor) -> Tensor:
    """Contiguous and aligned to 16 bytes, with regular strides even in dimensions of size 1.

    Triton compiles a kernel for each stride and alignment that it sees.
    """
    if not x.is_contiguous() or x.data_ptr() % 16:
        return x.clone(memory_format=torch.contiguous_format)
    return x.view(-1).view(x.shape) if 1 in x.shape else x


def device_of(x: Tensor) -> AbstractContextManager[object]:
    """Makes `x`'s GPU the current one, where kernels launch. Does nothing for a CPU tensor."""
    return torch.cuda.device_of(x)


def kept(
    like: Tensor, save: bool, *widths: int, precise: bool = False, zero: bool = False
) -> Tensor:
    """`[B, n, *widths]` for the backward pass, or no elements. A `precise` one holds sums."""
    shape = (*like.shape[:2], *widths) if save else (0,)
    dtype = torch.promote_types(like.dtype, torch.float32) if precise else like.dtype
    return like.new_zeros(shape, dtype=dtype) if zero else like.new_empty(shape, dtype=dtype)
