"""The hybrid attention network of Li and Gu: R-NET's two attentions beside BiDAF's."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from hybridqa import nn
from hybridqa.models.batch import Batch
from hybridqa.models.config import NetworkConfig
from hybridqa.nn._dropout import dropout


class HybridNetwork(torch.nn.Module):
    """One `V` serves all three additive attentions, and one `W_gate` both gates."""

    def __init__(self, config: NetworkConfig, backend: str = "auto") -> None:
        super().__init__()
        self.config, self.backend = config, backend
        hidden, attention = config.hidden_size, config.attention_size
        size = 2 * hidden
        self.encoder = nn.BiGRU(config.vector_size, hidden, backend=backend)
        self.gated = nn.GatedAttentionGRU(size, size, size, attention, backend=backend)
        self.self_matching = nn.SelfMatching(
            size, hidden, attention, v=self.gated.v, w_gate=self.gated.w_gate, backend=backend
        )
        self.bidaf = nn.BiDAFAttention(backend=backend)
        self.pointer = nn.PointerNet(5 * size, size, attention, v=self.gated.v, backend=backend)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Start and end logits, each `[B, n]`."""
        rate = self.config.dropout if self.training else 0.0
        lengths = batch.passage_lengths, batch.question_lengths
        p = self._encode(embedding(batch.passage, batch.vectors), batch.passage_lengths, rate)
        q = self._encode(embedding(batch.question, batch.vectors), batch.question_lengths, rate)
        v = dropout(self.gated(p, q, *lengths), rate=rate)
        h = self.self_matching(v, batch.passage_lengths)
        z = dropout(h, self.bidaf(p, q, *lengths), rate=rate)
        return self.pointer(z, q, *lengths)

    def loss(self, batch: Batch) -> Tensor:
        """The start's cross-entropy plus the end's, averaged over the batch."""
        logits = torch.stack(self(batch), dim=1)
        return 2 * cross_entropy(logits.flatten(0, 1), batch.answers.flatten())

    def _encode(self, words: Tensor, lengths: Tensor, rate: float) -> Tensor:
        return dropout(self.encoder(dropout(words, rate=rate), lengths), rate=rate)
