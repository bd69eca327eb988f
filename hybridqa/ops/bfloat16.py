"""Whether a CPU's products can run in bfloat16, which is tried before it is relied on."""

from functools import cache

import torch

from hybridqa.ops import cpu
from hybridqa.ops.samples import ODD, sample

_AGREEMENT = 2e-3  # the order of the sums may differ, and now and then that flips a rounding


def obstacle() -> str | None:
    if reason := cpu.obstacle():
        return reason
    if not cpu.has_bfloat16():
        return "this CPU has no bfloat16 instructions (AVX-512 BF16)"
    return _disagreement()


@cache
def _disagreement() -> str | None:
    call = sample("gated_attention_gru", ODD, [9, 4, 7], [3, 5, 2])
    with torch.enable_grad(), cpu.products("emulated_bfloat16"):
        wanted = call.results("fast")
    with torch.enable_grad(), cpu.products("bfloat16"):
        found = call.results("fast")
    if all((found[name] - x).norm() <= _AGREEMENT * x.norm() for name, x in wanted.items()):
        return None
    return "this CPU's bfloat16 products do not match their emulation"
