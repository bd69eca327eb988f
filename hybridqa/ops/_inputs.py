"""The checked arguments of each op, in the form that every back end takes.

All floating-point tensors of one call share a dtype and a device, and may be strided. No dimension
is empty. Lengths are contiguous int64 on the data's device. Those that came from the CPU are in
range; those that came from a GPU are unchecked, and the back end clamps them.

Differentiable tensors come first, in the order in which a backward pass returns their gradients.
"""

from typing import NamedTuple, TypeVar

from torch import Tensor

GRUWeights = tuple[Tensor, Tensor, Tensor, Tensor]


class BiGRU(NamedTuple):
    x: Tensor  # [B, n, I]
    forward_weight_ih: Tensor  # [3H, I]
    forward_weight_hh: Tensor  # [3H, H]
    forward_bias_ih: Tensor
    forward_bias_hh: Tensor
    backward_weight_ih: Tensor
    backward_weight_hh: Tensor
    backward_bias_ih: Tensor
    backward_bias_hh: Tensor
    lengths: Tensor


class AdditiveAttention(NamedTuple):
    query: Tensor  # [B, n, A]
    key: Tensor  # [B, m, A]
    value: Tensor  # [B, m, Dv]
    v: Tensor  # [A]
    query_lengths: Tensor
    key_lengths: Tensor


class GatedAttentionGRU(NamedTuple):
    passage: Tensor  # [B, n, P]
    question: Tensor  # [B, m, Q]
    w_passage: Tensor  # [A, P]
    w_question: Tensor  # [A, Q]
    w_state: Tensor  # [A, S]
    v: Tensor  # [A]
    w_gate: Tensor  # [P + Q, P + Q]
    weight_ih: Tensor  # [3S, P + Q]
    weight_hh: Tensor  # [3S, S]
    bias_ih: Tensor
    bias_hh: Tensor
    passage_lengths: Tensor
    question_lengths: Tensor
    reverse: bool


class SelfMatching(NamedTuple):
    x: Tensor  # [B, n, D]
    w_query: Tensor  # [A, D]
    w_key: Tensor  # [A, D]
    v: Tensor  # [A]
    w_gate: Tensor  # [2D, 2D]
    forward_weight_ih: Tensor  # [3H, 2D]
    forward_weight_hh: Tensor  # [3H, H]
    forward_bias_ih: Tensor
    forward_bias_hh: Tensor
    backward_weight_ih: Tensor
    backward_weight_hh: Tensor
    backward_bias_ih: Tensor
    backward_bias_hh: Tensor
    lengths: Tensor


class BiDAFAttention(NamedTuple):
    passage: Tensor  # [B, n, D]
    question: Tensor  # [B, m, D]
    passage_lengths: Tensor
    question_lengths: Tensor


Inputs = TypeVar("Inputs", bound=tuple)


def cell_of(inputs: SelfMatching, gated: Tensor) -> BiGRU:
    """Self-matching's recurrent cell, as a BiGRU over its gated input."""
    return BiGRU(gated, *inputs[5:])
