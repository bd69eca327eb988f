"""The ops on the C++ CPU kernels: the choice of instruction set, and what each op allocates."""

import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hybridqa.ops import _inputs, _library

_KNOWN_SETS = ("portable", "avx2", "avx512")

try:  # after torch, so that both use the OpenMP runtime that torch has loaded
    _kernels: Any = importlib.import_module("hybridqa._cpu_kernels")
    _missing = None
except ImportError as error:
    _kernels = None
    _missing = f"the CPU kernels cannot be loaded ({error}); reinstall hybridqa to build them"

_usable: list[str] = _kernels.instruction_sets() if _kernels else []
_forced = os.environ.get("HYBRIDQA_ISA", "")


def obstacle() -> str | None:
    """Why the kernels cannot be used, if they cannot."""
    return _missing


def library_path() -> Path | None:
    return Path(_kernels.__file__) if _kernels else None


def instruction_sets() -> list[str]:
    """Those that this CPU can run, slowest first."""
    return list(_usable)


def instruction_set() -> str:
    """The one in use: the fastest, unless `HYBRIDQA_ISA` or `use_instruction_set` names another."""
    if _missing:
        raise RuntimeError(_missing)
    return _checked("HYBRIDQA_ISA", _forced) if _forced else _usable[-1]


@contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Runs the whole process's kernels on one instruction set."""
    global _forced
    before, _forced = _forced, _checked("the instruction set", name)
    try:
        yield
    finally:
        _forced = before


def _checked(source: str, name: str) -> str:
    if name not in _usable:
        fault = "this CPU cannot run" if name in _KNOWN_SETS else "is unknown"
        raise ValueError(f"{source} is {name!r}, which {fault}; use one of {', '.join(_usable)}")
    return name


def _run(
    op: str, inputs: Any, results: Sequence[Tensor], grads: Sequence[Tensor], save: bool
) -> None:
    # Any strides will do but the last. This list also keeps the copies alive during the call.
    groups = [
        [x if x.stride(-1) == 1 else x.contiguous() for x in group if isinstance(x, Tensor)]
        for group in (inputs, results, grads)
    ]
    _kernels.run(
        op,
        instruction_set(),
        inputs[0].element_size(),
        torch.get_num_threads(),
        *([(x.data_ptr(), x.shape, x.stride()) for x in group] for group in groups),
        save,
        getattr(inputs, "reverse", False),
    )


_Shapes = Sequence[tuple[int, ...]]


def _define(
    op: str, inputs_type: type[_inputs.Inputs], saved: int, shapes: Callable[[Any], _Shapes]
) -> Callable[[_inputs.Inputs], Tensor]:
    """`shapes(inputs)` gives the output's shape, then those of the `saved` tensors."""

    def allocate(inputs: Any, save: bool) -> list[Tensor]:
        out, *kept = shapes(inputs)
        return [inputs[0].new_empty(shape) for shape in (out, *(kept if save else [0] * saved))]

    def forward(inputs: Any, results: Sequence[Tensor], save: bool) -> None:
        _run(op, inputs, results, (), save)

    def backward(inputs: Any, results: Sequence[Tensor], grad: Tensor) -> list[Tensor]:
        floats = [x for x in inputs if isinstance(x, Tensor) and x.is_floating_point()]
        grads = [x.new_empty(x.shape) for x in floats]
        _run(op, inputs, results, [grad, *grads], True)
        return grads

    return _library.fused_op(
        f"cpu_{op}", inputs_type, saved=saved, allocate=allocate, forward=forward, backward=backward
    )


# What the saved tensors hold is told at the top of each op's source, in csrc/cpu/kernels.


def _per_word(x: Tensor, *widths: int) -> _Shapes:
    return [(x.shape[0], x.shape[1], width) for width in widths]


def _bigru_shapes(inputs: _inputs.BiGRU) -> _Shapes:
    units = inputs.forward_weight_hh.shape[1]
    return _per_word(inputs.x, 2 * units, 8 * units)


def _attention_shapes(inputs: _inputs.AdditiveAttention) -> _Shapes:
    return [*_per_word(inputs.query, inputs.value.shape[2]), (0,)]


def _gated_shapes(inputs: _inputs.GatedAttentionGRU) -> _Shapes:
    narrow, units = inputs.w_state.shape
    kept = 4 * units + inputs.w_gate.shape[0] + inputs.question.shape[2] + narrow
    out, words = _per_word(inputs.passage, units, kept)
    return [out, *_per_word(inputs.question, narrow), words]


def _self_matching_shapes(inputs: _inputs.SelfMatching) -> _Shapes:
    narrow, width = inputs.w_query.shape
    units = inputs.forward_weight_hh.shape[1]
    return _per_word(inputs.x, 2 * units, 2 * narrow, width, 2 * width, 2 * width, 8 * units)


def _bidaf_shapes(inputs: _inputs.BiDAFAttention) -> _Shapes:
    return _per_word(inputs.passage, 4 * inputs.passage.shape[2], 1)


bigru = _define("bigru", _inputs.BiGRU, 1, _bigru_shapes)
additive_attention = _define("additive_attention", _inputs.AdditiveAttention, 1, _attention_shapes)
gated_attention_gru = _define("gated_attention_gru", _inputs.GatedAttentionGRU, 2, _gated_shapes)
self_matching = _define("self_matching", _inputs.SelfMatching, 5, _self_matching_shapes)
bidaf_attention = _define("bidaf_attention", _inputs.BiDAFAttention, 1, _bidaf_shapes)
