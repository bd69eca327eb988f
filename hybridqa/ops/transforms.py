"""Notices the derivatives that torch takes without calling an op's own backward pass."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack
from torch.autograd import forward_ad

from hybridqa.ops.library import wants_gradients

OBSTACLE = (
    "the fused kernels have no rule for forward-mode derivatives or torch.func's; "
    'backend="reference" has'
)


def transforming() -> bool:
    """Inside one of `torch.func`'s transforms, or a level of forward-mode derivatives."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def tracing() -> bool:
    """Some tool of torch's must see each operation."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or transforming()


def differentiated(tensors: Sequence[Tensor | None]) -> bool:
    """A custom op would drop these tensors' tangents in silence, or fail under `func.grad`."""
    if not transforming():
        return False
    kinds = [level.key() for level in get_interpreter_stack() or ()]
    forward, reverse = forward_ad._current_level >= 0, TransformType.Grad in kinds
    if len(kinds) > 1 or TransformType.Vmap in kinds:  # a tensor shows only its outermost level
        return forward or reverse
    tangents = (forward_ad.unpack_dual(x).tangent for x in tensors if forward and x is not None)
    return any(x is not None for x in tangents) or (reverse and wants_gradients(tensors))
