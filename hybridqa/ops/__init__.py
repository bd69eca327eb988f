"""The five ops of the hybrid attention network.

Tensors are batch first. Lengths are integer tensors `[B]`, on the CPU or on the data's device;
`None` means no padding. Outputs and gradients are zero at padded positions, and what the inputs
hold there has no effect. Weights are `[out, in]`, as in `nn.Linear`. A `gru` is a 4-tuple
`(weight_ih, weight_hh, bias_ih, bias_hh)` in `torch.nn.GRU`'s layout.
"""

from hybridqa.ops._api import (
    additive_attention,
    bidaf_attention,
    bigru,
    gated_attention_gru,
    self_matching,
)

__all__ = [
    "additive_attention",
    "bidaf_attention",
    "bigru",
    "gated_attention_gru",
    "self_matching",
]
