"""Registers a fused forward and backward pair with `torch.library`.

`define` and `impl` are used, not `custom_op`, whose first call imports about 900 modules.
"""

from collections.abc import Callable, Sequence
from typing import Any, get_type_hints

import torch
from torch import Tensor

from hybridqa.ops._inputs import Inputs

_LIBRARY = torch.library.Library("hybridqa", "FRAGMENT")


def fused_op(
    name: str,
    inputs_type: type[Inputs],
    *,
    saved: int,
    allocate: Callable[[Inputs, bool], Sequence[Tensor]],
    forward: Callable[[Inputs, Sequence[Tensor], bool], None],
    backward: Callable[[Inputs, Sequence[Tensor], Tensor], Sequence[Tensor]],
) -> Callable[[Inputs], Tensor]:
    """Defines `hybridqa::{name}` and `hybridqa::{name}_backward`; returns a differentiable call.

    `allocate(inputs, save)` gives the results: the output, then `saved` (one or more) tensors for
    the backward pass, which have no elements unless `save`. It is also the fake implementation, so
    it reads shapes only, and they may be symbolic. `forward(inputs, results, save)` fills them.
    `backward(inputs, results, grad)` gives a new contiguous gradient for each floating-point input.
    """
    fields = get_type_hints(inputs_type)
    tensors = sum(kind is Tensor for kind in fields.values())
    floats = tensors - sum(field.endswith("lengths") for field in fields)
    arguments = ", ".join(f"{kind.__name__} {field}" for field, kind in fields.items())

    def returning(count: int) -> str:
        return "(" + ", ".join(["Tensor"] * count) + ")"

    _LIBRARY.define(f"{name}({arguments}, bool save) -> {returning(1 + saved)}")
    _LIBRARY.define(
        f"{name}_backward(Tensor grad, Tensor[] results, {arguments}) -> {returning(floats)}"
    )
    forward_op = getattr(torch.ops.hybridqa, name).default
    backward_op = getattr(torch.ops.hybridqa, f"{name}_backward").default

    def run_forward(*args: Any) -> tuple[Tensor, ...]:
        inputs, save = inputs_type(*args[:-1]), args[-1]
        results = allocate(inputs, save)
        forward(inputs, results, save)
        return tuple(results)

    def fake_forward(*args: Any) -> tuple[Tensor, ...]:
        return tuple(allocate(inputs_type(*args[:-1]), args[-1]))

    def run_backward(grad: Tensor, results: list[Tensor], *args: Any) -> tuple[Tensor, ...]:
        with torch.autocast(grad.device.type, enabled=False):
            return tuple(backward(inputs_type(*args), results, grad))

    def fake_backward(grad: Tensor, results: list[Tensor], *args: Any) -> tuple[Tensor, ...]:
        return tuple(x.new_empty(x.shape) for x in args[:floats])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.save_for_backward(*inputs[:tensors], *output)
        ctx.flags, ctx.has_saved = inputs[tensors:-1], inputs[-1]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    def differentiate(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # once_differentiable would let the derivative be silently 0
            raise RuntimeError(
                f"the fused op {name} has no second derivative; "
                'pass backend="reference" to differentiate with create_graph=True'
            )
        if not ctx.has_saved:
            raise RuntimeError(f"{name} ran with save=False, so it has no backward pass")
        if grad is None:
            return (None,) * (len(fields) + 1)
        kept = ctx.saved_tensors
        grads = backward_op(grad, kept[tensors:], *kept[:tensors], *ctx.flags)
        return *grads, *(None,) * (len(fields) + 1 - floats)

    for op, run, fake in (
        (name, run_forward, fake_forward),
        (f"{name}_backward", run_backward, fake_backward),
    ):
        _LIBRARY.impl(op, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"hybridqa::{op}", fake, lib=_LIBRARY)
    torch.library.register_autograd(
        f"hybridqa::{name}", differentiate, setup_context=setup_context, lib=_LIBRARY
    )

    def call(inputs: Inputs) -> Tensor:
        save = torch.is_grad_enabled() and any(x.requires_grad for x in inputs[:floats])
        return forward_op(*inputs, save)[0]

    return call
