"""The gated attention GRU, on its Triton kernels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from hybridqa.ops import _inputs
from hybridqa.ops._gpu.tensors import dense, device_of, kept
from hybridqa.ops._library import fused_op


def _operands(inputs: _inputs.GatedAttentionGRU) -> tuple[Tensor, Tensor, Any, Any, bool]:
    from hybridqa_kernels.gated_attention_gru import Weights

    passage, question, *weights, passage_lengths, question_lengths = map(dense, inputs[:-1])
    return passage, question, (passage_lengths, question_lengths), Weights(*weights), inputs.reverse


def _allocate(inputs: _inputs.GatedAttentionGRU, save: bool) -> list[Tensor]:
    passage, width = inputs.passage, inputs.w_gate.shape[0]
    attention, size = inputs.w_state.shape
    precise = [(attention,), (), (inputs.question.shape[2],)]
    return [
        passage.new_zeros(*passage.shape[:2], size),
        *(kept(passage, save, *shape, precise=True, zero=True) for shape in precise),
        *(kept(passage, save, each, zero=True) for each in (width, width, width + size, 4 * size)),
    ]


def _forward(inputs: _inputs.GatedAttentionGRU, results: Sequence[Tensor], save: bool) -> None:
    from hybridqa_kernels import gated_attention_gru as kernels

    with device_of(inputs.v):
        kernels.forward(
            *_operands(inputs), results[0], kernels.Saved(*results[1:]) if save else None
        )


def _backward(
    inputs: _inputs.GatedAttentionGRU, results: Sequence[Tensor], grad: Tensor
) -> list[Tensor]:
    from hybridqa_kernels import gated_attention_gru as kernels

    with device_of(grad):
        grads = kernels.backward(*_operands(inputs), kernels.Saved(*results[1:]), dense(grad))
    return [grads[0], grads[1], *grads[2]]


gated_attention_gru = fused_op(
    "triton_gated_attention_gru",
    _inputs.GatedAttentionGRU,
    saved=7,
    allocate=_allocate,
    forward=_forward,
    backward=_backward,
)
