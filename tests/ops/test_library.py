"""Optional tensors and several outputs, on an op made for the purpose."""

from typing import NamedTuple

import pytest
import torch
from torch import Tensor

from hybridqa.ops import cpu
from hybridqa.ops.library import OPS, fused_op
from hybridqa.ops.samples import sample
from tests.ops.cases import TINY


class Inputs(NamedTuple):
    x: Tensor
    scale: Tensor | None
    shift: Tensor


def allocate(inputs, save):
    return [inputs.x.new_empty(size) for size in (inputs.x.shape, inputs.x.shape, 0)]


def forward(inputs, results, save):
    results["scaled"].copy_(inputs.x if inputs.scale is None else inputs.x * inputs.scale)
    results["shifted"].copy_(inputs.x + inputs.shift)


def backward(inputs, results, *grads):
    scaled, shifted = (torch.zeros_like(inputs.x) if x is None else x for x in grads)
    if inputs.scale is None:
        return scaled + shifted, None, shifted.clone()
    return scaled * inputs.scale + shifted, scaled * inputs.x, shifted.clone()


toy = fused_op("toy", Inputs, ["none"], allocate, forward, backward, ["scaled", "shifted"])


@pytest.mark.parametrize("optional", [True, False])
def test_each_output_has_its_gradient_with_or_without_an_optional_input(optional):
    x, scale, shift = (torch.randn(3, dtype=torch.float64, requires_grad=True) for _ in range(3))
    inputs = Inputs(x, scale if optional else None, shift)
    torch.testing.assert_close(toy(inputs), (x * scale if optional else x, x + shift))
    assert torch.autograd.gradcheck(lambda *given: toy(Inputs(*given)), tuple(inputs))
    torch.library.opcheck(torch.ops.hybridqa.toy.default, (*inputs, True))


def test_a_kernel_finds_its_tensors_by_name_and_names_one_that_is_missing():
    call = sample("bidaf_attention", TINY, [3, 2], [2, 1])
    given = call.tensors | call.lengths
    results = {"out": torch.empty_like(call.upstream), "word_weights": torch.empty(0)}

    def run(names):
        cpu.run("bidaf_attention", {name: given[name] for name in names}, results)

    run(["question", "question_lengths", "passage_lengths", "passage"])
    assert torch.equal(results["out"], call.run("fast"))
    with pytest.raises(ValueError, match="needs a tensor named question_lengths"):
        run(OPS["bidaf_attention"].inputs._fields[:3])
