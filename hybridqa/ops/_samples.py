"""Seeded random calls of the ops, for the self-check, the tests and the benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hybridqa.ops import _api

GRU_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Widths(NamedTuple):
    input: int  # the BiGRU's input
    hidden: int  # one direction of a BiGRU
    attention: int
    passage: int  # also self-matching's input, BiDAF's inputs and additive attention's values
    question: int  # in the gated GRU, as is the next
    state: int

    @classmethod
    def of_network(cls, hidden: int, attention: int, input: int = 100) -> "Widths":
        return cls(input, hidden, attention, 2 * hidden, 2 * hidden, 2 * hidden)


PRESETS = {"small": Widths.of_network(64, 32), "paper": Widths.of_network(200, 40)}
ODD = Widths(input=37, hidden=75, attention=15, passage=150, question=70, state=139)


@dataclass(frozen=True)
class Call:
    """An op with all its arguments, and a gradient for its output."""

    op: str
    tensors: dict[str, Tensor]  # a GRU's four have names such as "gru.weight_ih"
    lengths: dict[str, Any]
    upstream: Tensor
    reverse: bool = False

    def arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = dict(self.lengths)
        for name, x in self.tensors.items():
            gru, _, part = name.partition(".")
            arguments[gru] = (*arguments.get(gru, ()), x) if part else x
        return {**arguments, "reverse": True} if self.reverse else arguments

    def run(self, backend: str) -> Tensor:
        return getattr(_api, self.op)(**self.arguments(), backend=backend)

    def results(self, run: "str | Callable[[Call], Tensor]") -> dict[str, Tensor]:
        """The output and each tensor's gradient, from a back end or a function of the call."""
        call = self.map(lambda x: x.detach().requires_grad_())
        out = call.run(run) if isinstance(run, str) else run(call)
        grads = torch.autograd.grad(out, list(call.tensors.values()), self.upstream.to(out.dtype))
        return {"output": out.detach(), **dict(zip(call.tensors, grads, strict=True))}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Call":
        return replace(self, tensors={name: change(x) for name, x in self.tensors.items()})

    def to(self, *args: Any) -> "Call":
        """`Tensor.to` on everything but the lengths."""
        return replace(self.map(lambda x: x.to(*args)), upstream=self.upstream.to(*args))

    def lengths_to(self, *args: Any) -> "Call":
        return replace(self, lengths={name: x.to(*args) for name, x in self.lengths.items()})


def sample(
    op: str,
    widths: Widths,
    lengths: Sequence[int],
    question_lengths: Sequence[int],
    *,
    padded: tuple[int, int] | None = None,
    reverse: bool = False,
    seed: int = 0,
) -> Call:
    """A float32 call on the CPU, padded to the longest examples or to the sizes in `padded`.

    Scales are such that every nonlinearity bends and none saturates. Padding is random too.
    """
    generator = torch.Generator().manual_seed(seed)
    batch = len(lengths)
    n, m = padded or (max(lengths), max(question_lengths))
    size, hidden, attention, passage, question, state = widths

    def normal(scale: float, *shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).mul_(scale)

    def words(count: int, width: int) -> Tensor:
        return normal(0.5, batch, count, width)

    def weight(*shape: int) -> Tensor:
        return normal(2 * shape[-1] ** -0.5, *shape)

    def gru(name: str, width: int, units: int) -> dict[str, Tensor]:
        gates = 3 * units
        parts = weight(gates, width), weight(gates, units) / 2, *normal(0.3, 2, gates)
        return {f"{name}.{part}": x.clone() for part, x in zip(GRU_PARTS, parts, strict=True)}

    def both_grus(width: int) -> dict[str, Tensor]:
        return gru("gru_forward", width, hidden) | gru("gru_backward", width, hidden)

    names: tuple[str, ...] = ("passage_lengths", "question_lengths")
    if op == "bigru":
        names, out = ("lengths",), 2 * hidden
        tensors = {"x": words(n, size), **both_grus(size)}
    elif op == "additive_attention":
        names, out = ("query_lengths", "key_lengths"), passage
        tensors = {
            "query": 2 * words(n, attention),
            "key": 2 * words(m, attention),
            "value": words(m, passage),
            "v": weight(attention),
        }
    elif op == "gated_attention_gru":
        out = state
        tensors = {
            "passage": words(n, passage),
            "question": words(m, question),
            "w_passage": weight(attention, passage),
            "w_question": weight(attention, question),
            "w_state": weight(attention, state),
            "v": weight(attention),
            "w_gate": weight(passage + question, passage + question),
            **gru("gru", passage + question, state),
        }
    elif op == "self_matching":
        names, out = ("lengths",), 2 * hidden
        tensors = {
            "x": words(n, passage),
            "w_query": weight(attention, passage),
            "w_key": weight(attention, passage),
            "v": weight(attention),
            "w_gate": weight(2 * passage, 2 * passage),
            **both_grus(2 * passage),
        }
    elif op == "bidaf_attention":
        out = 4 * passage
        tensors = {"passage": words(n, passage), "question": words(m, passage)}
    else:
        raise ValueError(f"there is no op named {op!r}")
    counts = [torch.tensor(list(x), dtype=torch.int64) for x in (lengths, question_lengths)]
    return Call(op, tensors, dict(zip(names, counts, strict=False)), words(n, out), reverse)
