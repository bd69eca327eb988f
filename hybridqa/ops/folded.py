"""CPU kernels for what lies between the reader's layers, each with the dropout before it.

They are not public. Their definitions are the modules that they stand in for, and their callers
check the arguments. A `mask` comes from `dropout.draw_mask`.
"""

from typing import NamedTuple

from torch import Tensor

from hybridqa.ops import cpu


class Projection(NamedTuple):
    first: Tensor  # [B, n, P]
    second: Tensor | None  # [B, n, Q], joined to it
    weight: Tensor  # [O, P + Q]
    lengths: Tensor
    mask: Tensor | None


class Pointing(NamedTuple):
    first: Tensor
    second: Tensor | None
    w_passage: Tensor  # [A, P + Q]
    v: Tensor  # [A]
    query: Tensor  # [B, A]
    lengths: Tensor
    mask: Tensor | None


class Words(NamedTuple):
    table: Tensor  # [words, E]
    passage_lengths: Tensor
    question_lengths: Tensor
    passage_ids: Tensor  # [B, n], contiguous
    question_ids: Tensor  # [B, m], contiguous
    passage_mask: Tensor | None
    question_mask: Tensor | None
    spellings: Tensor | None  # [words, 6], contiguous
    directions: Tensor | None  # [words, V], each of length 1; they get no gradient


def _projection_shapes(inputs: Projection) -> cpu.Shapes:
    return cpu.per_word(inputs.first, len(inputs.weight))


def _pointing_shapes(inputs: Pointing) -> cpu.Shapes:
    (batch, words, _), (narrow, width) = inputs.first.shape, inputs.w_passage.shape
    return [(batch, words, narrow), (batch, words), (batch, width)]


def _words_shapes(inputs: Words) -> cpu.Shapes:
    size, aligned = inputs.table.shape[1], inputs.directions is not None
    width = size + (0 if inputs.spellings is None else inputs.spellings.shape[1])
    width += aligned * (1 + size)
    passage, question = inputs.passage_ids, inputs.question_ids
    cosines = cpu.per_word(passage, aligned * question.shape[1])
    return cpu.per_word(passage, width) + cpu.per_word(question, width) + cosines


dropped_linear = cpu.define("dropped_linear", Projection, [], _projection_shapes)
pointer = cpu.define("pointer", Pointing, [], _pointing_shapes, ["keys", "start", "pooled"])
word_inputs = cpu.define("word_inputs", Words, ["cosines"], _words_shapes, ["passage", "question"])
