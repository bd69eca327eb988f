"""Additive attention, self-matching's gated input and BiDAF, on their Triton kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from hybridqa.ops import _inputs
from hybridqa.ops._gpu.tensors import dense, device_of, kept
from hybridqa.ops._library import fused_op


def _attention_operands(
    inputs: _inputs.AdditiveAttention,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    from hybridqa_kernels.numerics import sum_dtype
    from hybridqa_kernels.rows import transpose_real

    query = transpose_real(inputs.query, inputs.query_lengths, sum_dtype(inputs.v.dtype))
    key = transpose_real(inputs.key, inputs.key_lengths, query.dtype)
    return query, key, inputs.value, inputs.v, inputs.query_lengths, inputs.key_lengths


def _allocate_attention(inputs: _inputs.AdditiveAttention, save: bool) -> list[Tensor]:
    query, width = inputs.query, inputs.value.shape[2]
    out = query.new_empty(*query.shape[:2], width)
    return [out, kept(query, save, width, precise=True), kept(query, save, precise=True)]


def _attention(inputs: _inputs.AdditiveAttention, results: Sequence[Tensor], save: bool) -> None:
    from hybridqa_kernels import additive_attention as kernels

    with device_of(inputs.v):
        kernels.forward(
            *_attention_operands(_inputs.AdditiveAttention(*map(dense, inputs))), *results
        )


def _attention_backward(
    inputs: _inputs.AdditiveAttention, results: Sequence[Tensor], grad: Tensor
) -> list[Tensor]:
    from hybridqa_kernels import additive_attention as kernels

    grad_query, grad_key = (x.new_empty(x.shape) for x in (inputs.query, inputs.key))
    with device_of(grad):
        operands = _attention_operands(_inputs.AdditiveAttention(*map(dense, inputs)))
        rest = kernels.backward(
            *operands, results[1], results[2], dense(grad), grad_query, grad_key
        )
    return [grad_query, grad_key, *rest]


additive_attention = fused_op(
    "triton_additive_attention",
    _inputs.AdditiveAttention,
    saved=2,
    allocate=_allocate_attention,
    forward=_attention,
    backward=_attention_backward,
)


class _Matching(NamedTuple):
    """Self-matching up to its cell: sigmoid(w_gate [x, c]) ∘ [x, c]."""

    x: Tensor
    w_query: Tensor
    w_key: Tensor
    v: Tensor
    w_gate: Tensor
    lengths: Tensor


def _attention_over_itself(inputs: _Matching) -> _inputs.AdditiveAttention:
    x = inputs.x
    query, key = linear(x, inputs.w_query), linear(x, inputs.w_key)
    return _inputs.AdditiveAttention(query, key, x, inputs.v, inputs.lengths, inputs.lengths)


def _allocate_matching(inputs: _Matching, save: bool) -> list[Tensor]:
    x, width = inputs.x, inputs.x.shape[2]
    return [
        x.new_empty(*x.shape[:2], 2 * width),
        kept(x, save, 2 * width),  # [x, c]
        kept(x, save, 2 * width),  # the gate's logits
        kept(x, save, width, precise=True),
        kept(x, save, precise=True),
    ]


def _matching(inputs: _Matching, results: Sequence[Tensor], save: bool) -> None:
    from hybridqa_kernels import additive_attention as kernels
    from hybridqa_kernels import gate
    from hybridqa_kernels.rows import copy_real, flat

    out, joined, logits, exact, lse = results
    if not save:
        joined, logits = torch.empty_like(out), torch.empty_like(out)
    inputs, width = _Matching(*map(dense, inputs)), inputs.x.shape[2]
    with device_of(out):
        copy_real(inputs.x, inputs.lengths, joined[..., :width])
        operands = _attention_operands(_attention_over_itself(inputs))
        kernels.forward(*operands, joined[..., width:], exact, lse)
        torch.mm(flat(joined), inputs.w_gate.T, out=flat(logits))
        gate.forward(joined, logits, inputs.lengths, out)


def _matching_backward(inputs: _Matching, results: Sequence[Tensor], grad: Tensor) -> list[Tensor]:
    from hybridqa_kernels import additive_attention as kernels
    from hybridqa_kernels import gate
    from hybridqa_kernels.rows import flat

    _, joined, logits, exact, lse = results
    inputs, (batch, n, width) = _Matching(*map(dense, inputs)), inputs.x.shape
    grad_query, grad_key = (grad.new_empty(batch, n, inputs.v.shape[0]) for _ in range(2))
    with device_of(grad):
        grad_joined, grad_logits = gate.backward(joined, logits, inputs.lengths, dense(grad))
        flat(grad_joined).addmm_(flat(grad_logits), inputs.w_gate)
        operands = _attention_operands(_attention_over_itself(inputs))
        grad_c = grad_joined[..., width:]
        grad_x, grad_v = kernels.backward(*operands, exact, lse, grad_c, grad_query, grad_key)
    grad_x += grad_joined[..., :width]
    flat(grad_x).addmm_(flat(grad_query), inputs.w_query).addmm_(flat(grad_key), inputs.w_key)
    x = flat(joined)[:, :width]  # unlike the input, this copy has zeros for padding
    grad_w_gate = flat(grad_logits).T @ flat(joined)
    return [grad_x, flat(grad_query).T @ x, flat(grad_key).T @ x, grad_v, grad_w_gate]


_matching_op = fused_op(
    "triton_matching_input",
    _Matching,
    saved=4,
    allocate=_allocate_matching,
    forward=_matching,
    backward=_matching_backward,
)


def matching_input(inputs: _inputs.SelfMatching) -> Tensor:
    return _matching_op(_Matching(*inputs[:5], inputs.lengths))


def _bidaf_saved(passage: Tensor, save: bool) -> list[Tensor]:
    best, mass, share = (kept(passage, save, precise=True) for _ in range(3))
    best_word = best.new_empty(best.shape, dtype=torch.int32)
    c = best.new_empty((passage.shape[0], passage.shape[2]) if save else (0,))
    return [best, best_word, mass, share, c]


def _allocate_bidaf(inputs: _inputs.BiDAFAttention, save: bool) -> list[Tensor]:
    batch, n, width = inputs.passage.shape
    return [inputs.passage.new_empty(batch, n, 4 * width), *_bidaf_saved(inputs.passage, save)]


def _bidaf(inputs: _inputs.BiDAFAttention, results: Sequence[Tensor], save: bool) -> None:
    from hybridqa_kernels import bidaf_attention as kernels

    passage, question, passage_lengths, question_lengths = map(dense, inputs)
    saved = results[1:] if save else _bidaf_saved(passage, True)  # its two kernels meet in these
    with device_of(passage):
        lengths = passage_lengths, question_lengths
        kernels.forward(passage, question, lengths, results[0], kernels.Saved(*saved))


def _bidaf_backward(
    inputs: _inputs.BiDAFAttention, results: Sequence[Tensor], grad: Tensor
) -> Sequence[Tensor]:
    from hybridqa_kernels import bidaf_attention as kernels

    passage, question, passage_lengths, question_lengths = map(dense, inputs)
    lengths, saved = (passage_lengths, question_lengths), kernels.Saved(*results[1:])
    with device_of(grad):
        return kernels.backward(passage, question, lengths, results[0], saved, dense(grad))


bidaf_attention = fused_op(
    "triton_bidaf_attention",
    _inputs.BiDAFAttention,
    saved=5,
    allocate=_allocate_bidaf,
    forward=_bidaf,
    backward=_bidaf_backward,
)
