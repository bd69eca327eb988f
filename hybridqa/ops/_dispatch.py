"""Chooses the code that runs an op, from the back end asked for and what this machine has."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hybridqa.ops import _cpu, _gpu, _reference, _trust

BACKENDS = ("auto", "fast", "reference", "triton")
OPS = ("bigru", "additive_attention", "gated_attention_gru", "self_matching", "bidaf_attention")

_ENGINES: dict[str, dict[str, Callable[[Any], Tensor]]] = {
    "reference": {op: getattr(_reference, op) for op in OPS},
    "cpu": {op: getattr(_cpu, op) for op in OPS},
    "cuda": {"bigru": _gpu.bigru},
    "triton": {
        "additive_attention": _gpu.additive_attention,
        "gated_attention_gru": _gpu.gated_attention_gru,
        "bidaf_attention": _gpu.bidaf_attention,
    },
    "triton+cuda": {"self_matching": _gpu.self_matching},
    "triton+reference": {"self_matching": _gpu.self_matching_on_torch_cell},
}
_warned: set[str] = set()


class Route(NamedTuple):
    engine: str
    obstacle: str | None = None  # why the engine is not wholly fused


def choose(
    op: str, backend: str, device: torch.device, dtype: torch.dtype, sizes: dict[str, int]
) -> tuple[Callable[[Any], Tensor], torch.dtype]:
    """The function that runs `op`, and the dtype that it takes."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    wide_cell = False
    if device.type == "cuda" and sizes.get("H", 0) > _gpu.MAX_CELL_SIZE:
        wide_cell = True  # a branch, so that a symbolic size becomes a plain bool
    engine = _engine(op, backend, device, dtype, wide_cell)
    if engine == "cpu" and dtype != torch.float64:
        dtype = torch.float32
    return _ENGINES[engine][op], dtype


def route(
    op: str, backend: str, device: torch.device, dtype: torch.dtype, wide_cell: bool = False
) -> Route:
    """The best engine that is usable, without warning or raising. It may run the self-check."""
    if backend == "reference":
        return Route("reference")
    if device.type == "cpu" and (backend != "triton" or op == "bigru"):
        obstacle = _cpu.obstacle() or _trust.obstacle(op, device, dtype)
        return Route("reference" if obstacle else "cpu", obstacle)
    if device.type not in ("cpu", "cuda"):
        return Route("reference", f"there are no fused kernels for {device.type} devices")
    if op != "bigru" and (obstacle := _gpu.triton_obstacle(device, dtype)):
        return Route("reference", obstacle)
    if device.type == "cpu":  # the interpreter, which has no cell to offer
        return Route("triton+reference" if op == "self_matching" else "triton")
    if op != "bigru" and (obstacle := _trust.obstacle(op, device, dtype)):
        return Route("reference", obstacle)
    if op not in ("bigru", "self_matching"):
        return Route("triton")
    obstacle = _gpu.cell_obstacle(device, wide_cell) or _trust.obstacle("bigru", device, dtype)
    cell = "reference" if obstacle else "cuda"
    return Route(cell if op == "bigru" else f"triton+{cell}", obstacle)


def _engine(
    op: str, backend: str, device: torch.device, dtype: torch.dtype, wide_cell: bool
) -> str:
    engine, obstacle = route(op, backend, device, dtype, wide_cell)
    if obstacle is None:
        return engine
    if backend == "fast" or (backend == "triton" and op != "bigru" and "triton" not in engine):
        raise RuntimeError(f'{op} cannot run with backend="{backend}": {obstacle}')
    if obstacle not in _warned:
        _warned.add(obstacle)
        warnings.warn(f"hybridqa is using slower, unfused code: {obstacle}", stacklevel=5)
    return engine


# What torch.compiler.assume_constant_result does, without importing the compiler to do it.
_engine._dynamo_marked_constant = True  # type: ignore[attr-defined]
