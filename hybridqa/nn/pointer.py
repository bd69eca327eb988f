"""The pointer network, which scores each passage word as the answer's first and as its last."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hybridqa import ops
from hybridqa.nn.parameters import Cell, Layer, gru_weights, shared_or_new, weight
from hybridqa.ops.arguments import Arguments
from hybridqa.ops.cells import gru_step, needs_equations


class Pointer(Layer):
    """`nn.PointerNet` for finite padding, as the other layers leave it, which spares it a pass."""

    def __init__(
        self,
        passage_size: int,
        question_size: int,
        attention_size: int,
        *,
        v: nn.Parameter | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.backend = backend
        self.w_pool = weight(attention_size, question_size)
        self.r = weight(attention_size)
        self.w_passage = weight(attention_size, passage_size)
        self.w_state = weight(attention_size, question_size)
        self.v = shared_or_new("v", v, attention_size)
        self.gru = Cell(passage_size, question_size)

    def forward(
        self,
        passage: Tensor,
        question: Tensor,
        passage_lengths: Tensor | None = None,
        question_lengths: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        check = Arguments("passage", passage)
        check.tensor("passage", passage, "B", "n", self.w_passage.shape[1])
        check.tensor("question", question, "B", "m", self.w_pool.shape[1])
        lengths = check.lengths("passage_lengths", passage_lengths, passage)
        keys = linear(passage, self.w_passage)
        state = self.first_state(question, question_lengths)
        # What remains is small, so casting it down would cost more launches than it saves time.
        with (
            torch.autocast(passage.device.type, enabled=False) if check.autocast else nullcontext()
        ):
            padding = padding_of(passage, lengths)
            start = self.logits(keys, state, padding)
            weights = torch.softmax(start, dim=1).to(passage.dtype)
            pooled = torch.bmm(weights[:, None], passage).squeeze(1).to(state.dtype)
            return start, self.logits(keys, self.next_state(pooled, state), padding)

    def first_state(self, question: Tensor, lengths: Tensor | None) -> Tensor:
        pooled = ops.additive_attention(
            self.r.expand(question.shape[0], 1, -1),
            linear(question, self.w_pool),
            question,
            None,
            lengths,
            v=self.v,
            backend=self.backend,
        )
        return pooled.squeeze(1).to(self.v.dtype)

    def logits(self, keys: Tensor, state: Tensor, padding: Tensor) -> Tensor:
        scores = torch.tanh(keys + linear(state, self.w_state)[:, None]) @ self.v
        return scores.masked_fill(padding, torch.finfo(scores.dtype).min)

    def next_state(self, x: Tensor, state: Tensor) -> Tensor:
        if needs_equations(x):
            return gru_step(x, state, gru_weights(self.gru, x))
        return self.gru(x, state)


def padding_of(x: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device) >= lengths[:, None]
