"""The BiGRU, on the persistent CUDA cell. Products that need no state are cuBLAS's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hybridqa.ops import _inputs
from hybridqa.ops._gpu.tensors import dense, device_of, kept
from hybridqa.ops._library import fused_op


def _launch(inputs: _inputs.BiGRU, backward: bool, **buffers: Tensor) -> None:
    from hybridqa import _cuda_kernels

    x, hidden = inputs.x, inputs.forward_weight_hh.shape[1]
    dtype = str(x.dtype).removeprefix("torch.")
    packed = x.new_empty(_cuda_kernels.packed_bytes(dtype, hidden), dtype=torch.uint8)
    forward_gru = [dense(w) for w in inputs[2:5]]  # named, so that any copies outlive the launch
    backward_gru = [dense(w) for w in inputs[6:9]]
    with device_of(x):
        _cuda_kernels.bigru(
            dtype=dtype,
            backward=backward,
            batch=x.shape[0],
            words=x.shape[1],
            hidden=hidden,
            lengths=inputs.lengths.data_ptr(),
            grus=[[w.data_ptr() for w in gru] for gru in (forward_gru, backward_gru)],
            packed=packed.data_ptr(),
            device=x.get_device(),
            stream=torch.cuda.current_stream(x.device).cuda_stream,
            **{name: buffer.data_ptr() for name, buffer in buffers.items() if buffer.numel()},
        )


def _input_weights(inputs: _inputs.BiGRU) -> Tensor:
    return torch.cat([inputs.forward_weight_ih, inputs.backward_weight_ih])


def _allocate(inputs: _inputs.BiGRU, save: bool) -> list[Tensor]:
    x, hidden = inputs.x, inputs.forward_weight_hh.shape[1]
    return [x.new_empty(*x.shape[:2], 2 * hidden), kept(x, save, 2, 5, hidden)]


def _forward(inputs: _inputs.BiGRU, results: Sequence[Tensor], save: bool) -> None:
    projected = inputs.x.flatten(0, 1) @ _input_weights(inputs).T
    _launch(inputs, False, projected=projected, states=results[0], saved=results[1])


def _backward(inputs: _inputs.BiGRU, results: Sequence[Tensor], grad: Tensor) -> list[Tensor]:
    x, hidden = inputs.x, inputs.forward_weight_hh.shape[1]
    rows = x.shape[0] * x.shape[1]
    from_input, from_state = x.new_empty(rows, 6 * hidden), x.new_empty(rows, 2, 3 * hidden)
    sum_dtype = torch.promote_types(x.dtype, torch.float32)
    bias_grads = x.new_empty(x.shape[0], 2, 2, 3 * hidden, dtype=sum_dtype)
    saved = dense(results[1])
    _launch(
        inputs,
        True,
        states=dense(grad),
        saved=saved,
        projected=from_input,
        recurrent=from_state,
        bias_grads=bias_grads,
    )

    padding = torch.arange(x.shape[1], device=x.device) >= inputs.lengths[:, None]
    real_x = x.masked_fill(padding[..., None], 0).flatten(0, 1)
    previous = saved.view(rows, 2, 5, hidden)[:, :, 4]
    per_example = bias_grads.sum(0)
    grads = [(from_input @ _input_weights(inputs)).view(x.shape)]
    for direction, grad_projected in enumerate(from_input.chunk(2, dim=1)):
        grads += [grad_projected.T @ real_x, from_state[:, direction].T @ previous[:, direction]]
        grads += [bias.to(x.dtype, copy=True) for bias in per_example[direction]]
    return grads


bigru = fused_op(
    "cuda_bigru", _inputs.BiGRU, saved=1, allocate=_allocate, forward=_forward, backward=_backward
)
