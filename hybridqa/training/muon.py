"""Muon (Jordan et al. 2024): momentum whose singular values are all brought near 1.

torch.optim.Muon iterates in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_DECAY = 0.1
_QUINTIC = 3.4445, -4.775, 2.0315  # five rounds leave singular values between 0.65 and 1.25
_ROUNDS = 5
_ADAM_RMS = 0.2  # of a typical update of Adam's, so that one rate serves both (Liu et al. 2025)


class Muon:
    """Updates some matrices, and takes their gradients away so that Adam passes over them.

    A step never waits for the device, so a CUDA graph can hold it.
    """

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}

    @torch.no_grad()
    def step(self, lr: float | Tensor, finite: Tensor | None = None) -> None:
        """Changes nothing if `finite` is false, as it is when loss scaling overflows."""
        share: float | Tensor = 1 - _MOMENTUM
        if finite is not None:
            lr, share = finite * lr, finite * share
        for matrix, momentum in self.momenta.items():
            if matrix.grad is None:
                continue
            grad = matrix.grad if finite is None else matrix.grad.nan_to_num(0, 0, 0)
            momentum.lerp_(grad, share)
            update = orthogonalised(grad.lerp(momentum, _MOMENTUM))  # Nesterov's
            update.mul_(_ADAM_RMS * max(matrix.shape) ** 0.5).add_(matrix, alpha=_DECAY)
            matrix.sub_(update.mul_(lr))
            matrix.grad = None


def orthogonalised(x: Tensor) -> Tensor:
    """Roughly `U Vᵀ` of `x = U S Vᵀ`, by Newton-Schulz iteration."""
    if len(x) > x.shape[1]:
        return orthogonalised(x.T).T
    a, b, c = _QUINTIC
    x = x / x.norm().clamp(min=1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
