"""The backward kernel: `forward.py`'s step in reverse, from each example's last step to its first.

It computes only what the state's gradient depends on, and writes each step's gradients out. The
gradients of the weights and the question are sums over the words, taken after the loop.
"""

import triton
import triton.language as tl

from hybridqa_kernels.gated_attention_gru import team
from hybridqa_kernels.gated_attention_gru.tiles import (
    load_transposed,
    load_vector,
    position,
    store_vector,
)
from hybridqa_kernels.numerics import sums, tanh, widen
from hybridqa_kernels.rows import length_of, load_tile, padded


@triton.jit
def _load_cell(
    saved_ptrs: tl.tuple, grad_ptr: tl.tensor, row: tl.tensor, real: tl.tensor, SHAPE: tl.constexpr
) -> tl.tuple:
    S: tl.constexpr = SHAPE.S
    cell_ptr = saved_ptrs[6] + row * (4 * S)
    h_ptr = saved_ptrs[5] + row * (SHAPE.P + SHAPE.Q + S) + (SHAPE.P + SHAPE.Q)
    return (
        load_vector(grad_ptr + row * S, real, S, SHAPE.S_BLOCK),
        load_vector(h_ptr, real, S, SHAPE.S_BLOCK),
        load_vector(cell_ptr, real, S, SHAPE.S_BLOCK),
        load_vector(cell_ptr + S, real, S, SHAPE.S_BLOCK),
        load_vector(cell_ptr + 2 * S, real, S, SHAPE.S_BLOCK),
        load_vector(cell_ptr + 3 * S, real, S, SHAPE.S_BLOCK),
    )


@triton.jit
def _store_cell(ptr: tl.tensor, grads: tl.tuple, real: tl.tensor, S: tl.constexpr) -> None:
    for part in tl.static_range(4):
        store_vector(ptr + part * S, grads[part], real, S)


@triton.jit
def _load_halves(
    ptr: tl.tensor, real: tl.tensor, SHAPE: tl.constexpr, SHARED: tl.constexpr = False
) -> tl.tuple:
    return (
        load_vector(ptr, real, SHAPE.P, SHAPE.P_BLOCK, SHARED),
        load_vector(ptr + SHAPE.P, real, SHAPE.Q, SHAPE.Q_BLOCK, SHARED),
    )


@triton.jit
def _load_question(
    question_ptrs: tl.tuple,
    example: tl.tensor,
    m: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tuple:
    question_ptr, keys_ptr, gates_ptr = question_ptrs
    X: tl.constexpr = SHAPE.P + SHAPE.Q
    words = start + tl.arange(0, SHAPE.WORDS)
    p_columns, q_columns = tl.arange(0, SHAPE.P_BLOCK), tl.arange(0, SHAPE.Q_BLOCK)
    keys_ptr += example * SHAPE.A * padded(m)
    gates_ptr += example * m * X
    return (
        load_transposed(keys_ptr, m, words, length > 0, SHAPE.A, SHAPE.A_BLOCK),
        load_tile(question_ptr + example * m * SHAPE.Q, words, length, q_columns, SHAPE.Q, SHAPE.Q),
        load_tile(gates_ptr, words, length, p_columns, SHAPE.P, X),
        load_tile(gates_ptr + SHAPE.P, words, length, q_columns, SHAPE.Q, X),
    )


@triton.jit
def _recompute(
    keys: tl.tensor,
    query: tl.tensor,
    v: tl.tensor,
    lse: tl.tensor,
    words_left: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tuple:
    """One tile's α, and α times the slope of each score along the query, `[A, words]`."""
    term = tanh(keys + query[:, None], SHAPE.HALF)
    scores = tl.sum(term * v[:, None], 0)
    weights = tl.where(tl.arange(0, SHAPE.WORDS) < words_left, tl.exp(scores - lse), 0.0)
    return weights, weights[None, :] * v[:, None] * (1 - term * term)


@triton.jit
def _weight_grads(
    question: tl.tuple, grad_c: tl.tensor, grad_gate_p: tl.tensor, grad_gate_c: tl.tensor
) -> tl.tensor:
    """The gradient of α, which pools the question and its two projections."""
    through_c = widen(question[1]) * grad_c[None, :] + widen(question[3]) * grad_gate_c[None, :]
    through_p = widen(question[2]) * grad_gate_p[None, :]
    if through_p.shape[1] == through_c.shape[1]:
        total = tl.sum(through_p + through_c, 1)
    else:
        total = tl.sum(through_p, 1) + tl.sum(through_c, 1)
    return total


@triton.jit
def _load_w_state(
    transposed_ptr: tl.tensor, start: tl.tensor, real: tl.tensor, SHAPE: tl.constexpr
) -> tl.tensor:
    rows, columns = tl.arange(0, SHAPE.S_BLOCK), start + tl.arange(0, SHAPE.A_TILE)
    return load_tile(transposed_ptr, rows, tl.where(real, SHAPE.S, 0), columns, SHAPE.A, SHAPE.A)


@triton.jit
def _unproject(
    transposed_ptr: tl.tensor,
    first_tile: tl.tensor,
    grad_query: tl.tensor,
    real: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tensor:
    if SHAPE.A_TILE == SHAPE.A_BLOCK:
        total = widen(first_tile) * grad_query[None, :]
    else:
        tiles = tl.arange(0, SHAPE.A_BLOCK // SHAPE.A_TILE)[:, None]
        parts = tl.reshape(grad_query, (tiles.shape[0], first_tile.shape[1]))
        total = widen(first_tile) * tl.sum(tl.where(tiles == 0, parts, 0.0), 0)[None, :]
        for start in range(SHAPE.A_TILE, SHAPE.A, SHAPE.A_TILE):
            part = tl.sum(tl.where(tiles == start // SHAPE.A_TILE, parts, 0.0), 0)
            total += widen(_load_w_state(transposed_ptr, start, real, SHAPE)) * part[None, :]
    return tl.sum(total, 1)


@triton.jit(do_not_specialize=["first_example", "batch", "n", "m"])
def gated_backward(
    product_ptrs: tl.tuple,
    first_example: tl.tensor,
    batch: tl.tensor,
    PRODUCT: tl.constexpr,
    question_ptrs: tl.tuple,
    lengths_ptr: tl.tensor,
    question_lengths_ptr: tl.tensor,
    w_state_ptr: tl.tensor,  # transposed
    v_ptr: tl.tensor,
    saved_ptrs: tl.tuple,
    grad_ptr: tl.tensor,
    grad_cell_ptr: tl.tensor,
    grad_x_ptr: tl.tensor,
    grad_gate_ptr: tl.tensor,
    grad_query_ptr: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    SHAPE: tl.constexpr,
) -> None:
    P: tl.constexpr = SHAPE.P
    Q: tl.constexpr = SHAPE.Q
    S: tl.constexpr = SHAPE.S
    first, count, steps, example, length = team.join(lengths_ptr, first_example, batch, n, PRODUCT)
    mine = length > 0
    words = tl.where(mine, length_of(question_lengths_ptr, example, m), 0)
    operand_ptr = product_ptrs[1] + example * PRODUCT.INPUTS
    result_ptr = product_ptrs[2] + example * PRODUCT.OUTPUTS
    counters_ptr = product_ptrs[3]

    v = load_vector(v_ptr, mine, SHAPE.A, SHAPE.A_BLOCK)
    weights = team.load_weights(product_ptrs[0], 0, 0, PRODUCT)

    S_BLOCK: tl.constexpr = SHAPE.S_BLOCK
    grad_h = sums((S_BLOCK,), v_ptr)
    row, real = position(example, n, length, length - 1, SHAPE)
    cell = _load_cell(saved_ptrs, grad_ptr, row, real, SHAPE)
    for step in tl.range(steps, disable_licm=True):  # hoisted addresses would spill registers
        row, real = position(example, n, length, length - 1 - step, SHAPE)
        grad_out, h, r, z, candidate, n_state = cell
        grad_h += grad_out
        grad_n = grad_h * (1 - z) * (1 - candidate * candidate)
        grad_r = grad_n * n_state * r * (1 - r)
        grad_z = grad_h * (h - candidate) * z * (1 - z)
        grad_cell = grad_r, grad_z, grad_n, grad_n * r
        _store_cell(operand_ptr, grad_cell, real, S)
        grad_h *= z

        team.arrive(counters_ptr, first, PRODUCT)
        _store_cell(grad_cell_ptr + row * (4 * S), grad_cell, real, S)
        query = load_vector(saved_ptrs[0] + row * SHAPE.A, real, SHAPE.A, SHAPE.A_BLOCK)
        lse = tl.load(saved_ptrs[1] + row, real, 0.0)
        p, c = _load_halves(saved_ptrs[3] + row * (P + Q), real, SHAPE)
        gate_p, gate_c = _load_halves(saved_ptrs[4] + row * (P + Q), real, SHAPE)
        next_row, next_real = position(example, n, length, length - 2 - step, SHAPE)
        cell = _load_cell(saved_ptrs, grad_ptr, next_row, next_real, SHAPE)
        team.wait(counters_ptr, first, 2 * step + 1, PRODUCT)
        team.multiply(product_ptrs, weights, first, count, PRODUCT)
        team.arrive(counters_ptr, first, PRODUCT)
        words_now = tl.where(real, words, 0)
        question = _load_question(question_ptrs, example, m, 0, words_now, SHAPE)
        w_state = _load_w_state(w_state_ptr, 0, real, SHAPE)
        alpha, slopes = _recompute(question[0], query, v, lse, words_now, SHAPE)
        team.wait(counters_ptr, first, 2 * step + 2, PRODUCT)

        grad_p, grad_c = _load_halves(result_ptr, real, SHAPE, SHARED=True)
        grad_h += load_vector(result_ptr + (P + Q), real, S, SHAPE.S_BLOCK, SHARED=True)
        grad_p, grad_c = grad_p * gate_p, grad_c * gate_c
        grad_gate_p, grad_gate_c = grad_p * p * (1 - gate_p), grad_c * c * (1 - gate_c)

        # grad_query = Σ_j slope_j (grad_α_j - mean), where the mean is known only after all tiles.
        grad_alpha = _weight_grads(question, grad_c, grad_gate_p, grad_gate_c)
        weighted, sloped = alpha * grad_alpha, slopes * grad_alpha[None, :]
        for start in range(SHAPE.WORDS, words_now, SHAPE.WORDS):
            tile = _load_question(question_ptrs, example, m, start, words, SHAPE)
            more_alpha, more_slopes = _recompute(tile[0], query, v, lse, words - start, SHAPE)
            grad_alpha = _weight_grads(tile, grad_c, grad_gate_p, grad_gate_c)
            alpha, weighted = alpha + more_alpha, weighted + more_alpha * grad_alpha
            slopes, sloped = slopes + more_slopes, sloped + more_slopes * grad_alpha[None, :]
        mean = tl.sum(weighted, 0) / tl.where(words_now > 0, tl.sum(alpha, 0), 1.0)
        grad_query = tl.sum(sloped - mean * slopes, 1)
        grad_h += _unproject(w_state_ptr, w_state, grad_query, real, SHAPE)

        store_vector(grad_query_ptr + row * SHAPE.A, grad_query, real, SHAPE.A)
        store_vector(grad_x_ptr + row * (P + Q), grad_p, real, P)
        store_vector(grad_x_ptr + row * (P + Q) + P, grad_c, real, Q)
        store_vector(grad_gate_ptr + row * (P + Q), grad_gate_p, real, P)
        store_vector(grad_gate_ptr + row * (P + Q) + P, grad_gate_c, real, Q)
