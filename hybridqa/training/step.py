"""One optimiser step, for any model with a `loss(batch)`. The loop and the benchmarks share it."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from hybridqa.models.batch import Batch
from hybridqa.training.allocator import keep_freed_memory
from hybridqa.training.graphs import StepGraphs
from hybridqa.training.muon import Muon

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Not cuDNN's attention, which builds a plan for each new shape, as nearly every batch has.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _Loss(torch.nn.Module):
    """A model's loss as a `forward`, the only call that DistributedDataParallel sees."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Any) -> Tensor:
        return self.model.loss(batch)


class TrainingStep:
    """Forward, backward, clipping and Adam. With `"muon"`, Muon updates the model's `matrices()`.

    On a GPU a call never waits for the device, and with HYBRIDQA_CUDA_GRAPHS=1 the fused network's
    step is replayed from CUDA graphs. Build it after the model has moved to its device, and restore
    state before calling it.
    """

    def __init__(
        self,
        model: Any,
        *,
        precision: str = "fp32",
        lr: float = 1e-3,
        max_grad_norm: float = 5.0,
        optimizer: str = "adam",
    ) -> None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
        self.model = model
        self._loss: Callable[[Any], Tensor] = _Loss(model).forward
        self.dtype = PRECISIONS[precision]
        self.max_grad_norm = max_grad_norm
        self.parameters: list[Tensor] = list(model.parameters())
        self.device = self.parameters[0].device
        on_gpu = self.device.type == "cuda"
        if self.device.type == "cpu":
            keep_freed_memory()
        self.optimizer = torch.optim.Adam(
            self.parameters,
            lr=torch.tensor(lr, device=self.device) if on_gpu else lr,  # a graph rereads a tensor
            fused=True,
            capturable=on_gpu,
        )
        self.muon = Muon(model.matrices() if optimizer == "muon" else ())
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")
        fused = getattr(model, "backend", "reference") != "reference"
        wanted = os.environ.get("HYBRIDQA_CUDA_GRAPHS") == "1"
        self.graphs = StepGraphs(self.parameters) if on_gpu and fused and wanted else None

    def distribute(self, parallel: Callable[[torch.nn.Module, torch.device], Any]) -> None:
        """From now on the loss goes through DistributedDataParallel, and no graph is used."""
        self._loss, self.graphs = parallel(_Loss(self.model), self.device), None

    def set_lr(self, lr: float) -> None:
        group = self.optimizer.param_groups[0]
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(lr)
        else:
            group["lr"] = lr

    def __call__(self, batch: Any, weight: float = 1.0) -> Tensor:
        """Updates the model, and returns the loss before the update, still on the device.

        `weight` scales the loss, where processes hold unequal shares of a batch.
        """
        if (
            self.graphs
            and weight == 1
            and isinstance(batch, Batch)
            and not torch.cuda.is_current_stream_capturing()
        ):
            trained = tuple(parameter.requires_grad for parameter in self.parameters)
            precision = torch.backends.cuda.matmul.fp32_precision
            mode = self.model.training, trained, precision, self.max_grad_norm
            return self.graphs.run(self._update, batch, mode)
        return self._update(batch, weight)

    def _update(self, batch: Any, weight: float = 1.0) -> Tensor:
        for parameter in self.parameters:
            parameter.grad = None
        reduced = self.dtype != torch.float32
        # No weight is cast twice, and a CUDA graph must not capture autocast's cache.
        autocast = torch.autocast(self.device.type, self.dtype if reduced else None, reduced, False)
        with autocast, sdpa_kernel(_ATTENTION):
            loss = self._loss(batch)
        if weight != 1:
            loss = loss * weight
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm, foreach=True)
        if self.muon.momenta:
            finite = norm.isfinite() if self.scaler.is_enabled() else None
            self.muon.step(self.optimizer.param_groups[0]["lr"], finite)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()
