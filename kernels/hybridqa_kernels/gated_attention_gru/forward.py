"""The forward kernel. A step, for the state h:

    query = w_passage p + w_state h
    α     = softmax_j(v · tanh(key_j + query))
    x     = [p, Σ_j α_j q_j]
    gate  = sigmoid(w_gate[:, :P] p + Σ_j α_j w_gate[:, P:] q_j)
    [r, z, n_input, n_state] = cell [gate ∘ x, h] + bias        (the team's product)
    h     = lerp(tanh(n_input + sigmoid(r) n_state), h, sigmoid(z))

The gate is linear in the pooled question, so it pools the question's projections with the same α
and needs no product of its own. Question tiles have the words along their last axis, which keeps
the sums over words inside a warp.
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
from hybridqa_kernels.numerics import sigmoid, sums, tanh, widen
from hybridqa_kernels.rows import length_of, load_tile, padded


@triton.jit
def _load_passage(
    passage_ptrs: tl.tuple, row: tl.tensor, real: tl.tensor, SHAPE: tl.constexpr
) -> tl.tuple:
    passage_ptr, queries_ptr, gates_ptr = passage_ptrs
    gates_ptr += row * (SHAPE.P + SHAPE.Q)
    return (
        load_vector(passage_ptr + row * SHAPE.P, real, SHAPE.P, SHAPE.P_BLOCK),
        load_vector(queries_ptr + row * SHAPE.A, real, SHAPE.A, SHAPE.A_BLOCK),
        load_vector(gates_ptr, real, SHAPE.P, SHAPE.P_BLOCK),
        load_vector(gates_ptr + SHAPE.P, real, SHAPE.Q, SHAPE.Q_BLOCK),
    )


@triton.jit
def _load_question(
    question_ptrs: tl.tuple,
    example: tl.tensor,
    m: tl.tensor,
    start: tl.tensor,
    real: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tuple:
    question_ptr, keys_ptr, gates_ptr = question_ptrs
    words = start + tl.arange(0, SHAPE.WORDS)
    at = example * padded(m)
    gates_ptr += at * (SHAPE.P + SHAPE.Q)
    return (
        load_transposed(keys_ptr + at * SHAPE.A, m, words, real, SHAPE.A, SHAPE.A_BLOCK),
        load_transposed(question_ptr + at * SHAPE.Q, m, words, real, SHAPE.Q, SHAPE.Q_BLOCK),
        load_transposed(gates_ptr, m, words, real, SHAPE.P, SHAPE.P_BLOCK),
        load_transposed(gates_ptr + SHAPE.P * padded(m), m, words, real, SHAPE.Q, SHAPE.Q_BLOCK),
    )


@triton.jit
def _load_w_state(
    w_state_ptr: tl.tensor, start: tl.tensor, real: tl.tensor, SHAPE: tl.constexpr
) -> tl.tensor:
    rows, columns = start + tl.arange(0, SHAPE.A_TILE), tl.arange(0, SHAPE.S_BLOCK)
    return load_tile(w_state_ptr, rows, tl.where(real, SHAPE.A, 0), columns, SHAPE.S, SHAPE.S)


@triton.jit
def _project_state(
    w_state_ptr: tl.tensor,
    first_tile: tl.tensor,
    h: tl.tensor,
    real: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tensor:
    part = tl.sum(widen(first_tile) * h[None, :], 1)
    if SHAPE.A_TILE == SHAPE.A_BLOCK:
        projected = part
    else:
        tiles = tl.arange(0, SHAPE.A_BLOCK // SHAPE.A_TILE)[:, None]
        parts = tl.where(tiles == 0, part[None, :], 0.0)
        for start in range(SHAPE.A_TILE, SHAPE.A, SHAPE.A_TILE):
            part = tl.sum(widen(_load_w_state(w_state_ptr, start, real, SHAPE)) * h[None, :], 1)
            parts = tl.where(tiles == start // SHAPE.A_TILE, part[None, :], parts)
        projected = tl.reshape(parts, (parts.numel,))
    return projected


@triton.jit
def _attend(
    question: tl.tuple,
    query: tl.tensor,
    v: tl.tensor,
    words_left: tl.tensor,
    floor: tl.tensor,
    SHAPE: tl.constexpr,
) -> tl.tuple:
    """One tile's top score (at least `floor`), and its sums weighted by exp(score - top)."""
    scores = tl.sum(tanh(question[0] + query[:, None], SHAPE.HALF) * v[:, None], 0)
    real = tl.arange(0, SHAPE.WORDS) < words_left
    top = tl.maximum(floor, tl.max(tl.where(real, scores, -float("inf")), 0))
    weights = tl.where(real, tl.exp(scores - top), 0.0)
    return (
        top,
        tl.sum(weights, 0),
        tl.sum(widen(question[1]) * weights[None, :], 1),
        tl.sum(widen(question[2]) * weights[None, :], 1),
        tl.sum(widen(question[3]) * weights[None, :], 1),
    )


@triton.jit(do_not_specialize=["first_example", "batch", "n", "m"])
def gated_forward(
    product_ptrs: tl.tuple,
    first_example: tl.tensor,
    batch: tl.tensor,
    PRODUCT: tl.constexpr,
    passage_ptrs: tl.tuple,
    question_ptrs: tl.tuple,
    lengths_ptr: tl.tensor,
    question_lengths_ptr: tl.tensor,
    w_state_ptr: tl.tensor,
    v_ptr: tl.tensor,
    bias_ih_ptr: tl.tensor,
    bias_hh_ptr: tl.tensor,
    out_ptr: tl.tensor,
    saved_ptrs: tl.tuple,  # or None
    n: tl.tensor,
    m: tl.tensor,
    SHAPE: tl.constexpr,
) -> None:
    P: tl.constexpr = SHAPE.P
    Q: tl.constexpr = SHAPE.Q
    S: tl.constexpr = SHAPE.S
    S_BLOCK: tl.constexpr = SHAPE.S_BLOCK
    first, count, steps, example, length = team.join(lengths_ptr, first_example, batch, n, PRODUCT)
    mine = length > 0
    words = tl.where(mine, length_of(question_lengths_ptr, example, m), 0)
    operand_ptr = product_ptrs[1] + example * PRODUCT.INPUTS
    result_ptr = product_ptrs[2] + example * PRODUCT.OUTPUTS
    counters_ptr = product_ptrs[3]

    v = load_vector(v_ptr, mine, SHAPE.A, SHAPE.A_BLOCK)
    bias_r = load_vector(bias_ih_ptr, mine, S, S_BLOCK) + load_vector(bias_hh_ptr, mine, S, S_BLOCK)
    bias_z = load_vector(bias_ih_ptr + S, mine, S, S_BLOCK)
    bias_z += load_vector(bias_hh_ptr + S, mine, S, S_BLOCK)
    bias_n_input = load_vector(bias_ih_ptr + 2 * S, mine, S, S_BLOCK)
    bias_n_state = load_vector(bias_hh_ptr + 2 * S, mine, S, S_BLOCK)
    weights = team.load_weights(product_ptrs[0], 0, 0, PRODUCT)

    h = sums((S_BLOCK,), v_ptr)
    row, real = position(example, n, length, 0, SHAPE)
    passage = _load_passage(passage_ptrs, row, real, SHAPE)
    for step in tl.range(steps, disable_licm=True):  # hoisted addresses would spill registers
        row, real = position(example, n, length, step, SHAPE)
        w_state = _load_w_state(w_state_ptr, 0, real, SHAPE)
        question = _load_question(question_ptrs, example, m, 0, real, SHAPE)
        p, query, gate_p, gate_c = passage
        query += _project_state(w_state_ptr, w_state, h, real, SHAPE)

        top, mass, c, pooled_p, pooled_c = _attend(question, query, v, words, -float("inf"), SHAPE)
        for start in range(SHAPE.WORDS, tl.where(real, words, 0), SHAPE.WORDS):
            tile = _load_question(question_ptrs, example, m, start, real, SHAPE)
            more = _attend(tile, query, v, words - start, top, SHAPE)
            shrink, top = tl.exp(top - more[0]), more[0]
            mass, c = mass * shrink + more[1], c * shrink + more[2]
            pooled_p, pooled_c = pooled_p * shrink + more[3], pooled_c * shrink + more[4]
        mass = tl.where(words > 0, mass, 1.0)
        scale = 1 / mass
        c *= scale
        gate_p, gate_c = sigmoid(gate_p + pooled_p * scale), sigmoid(gate_c + pooled_c * scale)
        _store_operand(operand_ptr, gate_p * p, gate_c * c, h, real, SHAPE)

        team.arrive(counters_ptr, first, PRODUCT)
        next_row, next_real = position(example, n, length, step + 1, SHAPE)
        passage = _load_passage(passage_ptrs, next_row, next_real, SHAPE)
        if saved_ptrs is not None:
            query_ptr, lse_ptr, c_ptr, x_ptr, gate_ptr, saved_operand_ptr, _ = saved_ptrs
            store_vector(query_ptr + row * SHAPE.A, query, real, SHAPE.A)
            tl.store(lse_ptr + row, top + tl.log(mass), real & (words > 0))
            store_vector(c_ptr + row * Q, c, real, Q)
            store_vector(x_ptr + row * (P + Q), p, real, P)
            store_vector(x_ptr + row * (P + Q) + P, c, real, Q)
            store_vector(gate_ptr + row * (P + Q), gate_p, real, P)
            store_vector(gate_ptr + row * (P + Q) + P, gate_c, real, Q)
            _store_operand(
                saved_operand_ptr + row * (P + Q + S), gate_p * p, gate_c * c, h, real, SHAPE
            )
        team.wait(counters_ptr, first, 2 * step + 1, PRODUCT)
        team.multiply(product_ptrs, weights, first, count, PRODUCT)
        team.arrive(counters_ptr, first, PRODUCT)
        team.wait(counters_ptr, first, 2 * step + 2, PRODUCT)

        r = load_vector(result_ptr, real, S, S_BLOCK, SHARED=True) + bias_r
        z = load_vector(result_ptr + S, real, S, S_BLOCK, SHARED=True) + bias_z
        n_input = load_vector(result_ptr + 2 * S, real, S, S_BLOCK, SHARED=True) + bias_n_input
        n_state = load_vector(result_ptr + 3 * S, real, S, S_BLOCK, SHARED=True) + bias_n_state
        r, z = sigmoid(r), sigmoid(z)
        candidate = tanh(n_input + r * n_state, False)
        h = candidate + z * (h - candidate)
        store_vector(out_ptr + row * S, h, real, S)
        if saved_ptrs is not None:
            cell_ptr = saved_ptrs[6] + row * (4 * S)
            store_vector(cell_ptr, r, real, S)
            store_vector(cell_ptr + S, z, real, S)
            store_vector(cell_ptr + 2 * S, candidate, real, S)
            store_vector(cell_ptr + 3 * S, n_state, real, S)


@triton.jit
def _store_operand(
    ptr: tl.tensor,
    gated_p: tl.tensor,
    gated_c: tl.tensor,
    h: tl.tensor,
    real: tl.tensor,
    SHAPE: tl.constexpr,
) -> None:
    store_vector(ptr, gated_p, real, SHAPE.P)
    store_vector(ptr + SHAPE.P, gated_c, real, SHAPE.Q)
    store_vector(ptr + SHAPE.P + SHAPE.Q, h, real, SHAPE.S)
