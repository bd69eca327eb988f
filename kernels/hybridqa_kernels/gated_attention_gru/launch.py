"""The launchers, with the large products that stand before and after each loop."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from hybridqa_kernels import additive_attention
from hybridqa_kernels.gated_attention_gru import team, tiles
from hybridqa_kernels.gated_attention_gru.backward import gated_backward
from hybridqa_kernels.gated_attention_gru.forward import gated_forward
from hybridqa_kernels.numerics import ceil_div, sum_dtype
from hybridqa_kernels.rows import copy_real, flat, transpose_real


class Weights(NamedTuple):
    w_passage: Tensor
    w_question: Tensor
    w_state: Tensor
    v: Tensor
    w_gate: Tensor
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor
    bias: Tensor | None  # of the scores


class Saved(NamedTuple):
    """What the forward pass keeps of each word. It writes real words only, so these start as 0."""

    query: Tensor  # [B, n, A]; this and the next two have the dtype of sums
    lse: Tensor  # [B, n], the scores' log-sum-exp
    c: Tensor  # [B, n, Q]
    x: Tensor  # [B, n, P + Q]
    gate: Tensor  # [B, n, P + Q]
    operand: Tensor  # [B, n, P + Q + S]: gate ∘ x and the previous state
    cell: Tensor  # [B, n, 4S]: r, z, the candidate and n_state


def _cell_matrix(weights: Weights, transposed: bool) -> Tensor:
    """The GRU's two products as one: from [input, state] to [r, z, n_input, n_state]."""
    width, size = weights.weight_ih.shape[1], weights.weight_hh.shape[1]
    rows, columns = (width + size, 4 * size) if transposed else (4 * size, width + size)
    matrix = weights.weight_ih.new_zeros(rows, ceil_div(columns, 8) * 8)
    view = matrix[:, :columns].T if transposed else matrix[:, :columns]
    view[: 3 * size, :width] = weights.weight_ih
    view[: 2 * size, width:] = weights.weight_hh[: 2 * size]
    view[3 * size :, width:] = weights.weight_hh[2 * size :]
    return matrix


def _keys(question: Tensor, lengths: Tensor, weights: Weights) -> Tensor:
    return transpose_real(linear(question, weights.w_question), lengths, sum_dtype(question.dtype))


def forward(
    passage: Tensor,
    question: Tensor,
    lengths: tuple[Tensor, Tensor],
    weights: Weights,
    reverse: bool,
    out: Tensor,
    saved: Saved | None,
) -> None:
    """Fills the real rows of `out` and `saved`. Every tensor is contiguous."""
    (batch, n, p), m = passage.shape, question.shape[1]
    shape, warps = tiles.plan(passage, question, weights.w_state, reverse)
    w_gate_p, w_gate_c = weights.w_gate[:, :p], weights.w_gate[:, p:]
    transposed = transpose_real(question, lengths[1], question.dtype)
    question_gates = torch.bmm(w_gate_c.expand(batch, -1, -1), transposed)
    team.launch(
        gated_forward,
        _cell_matrix(weights, transposed=False),
        batch,
        (passage, linear(passage, weights.w_passage, weights.bias), linear(passage, w_gate_p)),
        (transposed, _keys(question, lengths[1], weights), question_gates),
        *lengths,
        weights.w_state,
        weights.v,
        weights.bias_ih,
        weights.bias_hh,
        out,
        None if saved is None else tuple(saved),
        n,
        m,
        shape,
        num_warps=warps,
    )


def backward(
    passage: Tensor,
    question: Tensor,
    lengths: tuple[Tensor, Tensor],
    weights: Weights,
    reverse: bool,
    saved: Saved,
    grad: Tensor,
) -> tuple[Tensor, Tensor, Weights]:
    """The gradients of the passage, the question and the weights."""
    (batch, n, p), m = passage.shape, question.shape[1]
    (a, size), width = weights.w_state.shape, weights.w_gate.shape[0]
    shape, _ = tiles.plan(passage, question, weights.w_state, reverse)
    question = copy_real(question, lengths[1], question.new_empty(question.shape))
    keys = _keys(question, lengths[1], weights)
    per_step = [grad.new_zeros(batch, n, columns) for columns in (4 * size, width, width, a)]
    team.launch(
        gated_backward,
        _cell_matrix(weights, transposed=True),
        batch,
        (question, keys, linear(question, weights.w_gate[:, p:])),
        *lengths,
        weights.w_state.T.contiguous(),
        weights.v,
        tuple(saved),
        grad,
        *per_step,
        n,
        m,
        shape,
        num_warps=8,  # with 4, the small preset spills registers
    )
    grad_cell, grad_x, grad_gate, grad_query = map(flat, per_step)
    x, operand = flat(saved.x), flat(saved.operand)
    grad_x.addmm_(grad_gate, weights.w_gate)

    # With every query known, the question's side is plain additive attention.
    grad_keys = question.new_empty(batch, m, a)
    queries = transpose_real(saved.query, lengths[0], keys.dtype)
    grad_c = per_step[1][..., p:]
    grad_question, grad_v = additive_attention.backward(
        queries, keys, question, weights.v, *lengths, saved.c, saved.lse, grad_c, None, grad_keys
    )
    flat(grad_question).addmm_(flat(grad_keys), weights.w_question)
    grad_passage = torch.addmm(grad_x[:, :p], grad_query, weights.w_passage).view(batch, n, p)

    grad_matrix, grad_bias = grad_cell.T @ operand, grad_cell.sum(0)
    grads = Weights(
        w_passage=grad_query.T @ x[:, :p],
        w_question=flat(grad_keys).T @ flat(question),
        w_state=grad_query.T @ operand[:, width:],
        v=grad_v,
        w_gate=grad_gate.T @ x,
        weight_ih=grad_matrix[: 3 * size, :width].contiguous(),
        weight_hh=torch.cat([grad_matrix[: 2 * size, width:], grad_matrix[3 * size :, width:]]),
        bias_ih=grad_bias[: 3 * size],
        bias_hh=torch.cat([grad_bias[: 2 * size], grad_bias[3 * size :]]),
        bias=None if weights.bias is None else grad_query.sum(0),
    )
    return grad_passage, grad_question, grads
