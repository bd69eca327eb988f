"""Why a device cannot run the Triton kernels or the CUDA cell, or None where it can."""

import functools
import importlib

import torch
from torch.torch_version import TorchVersion

MAX_CELL_SIZE = 1024  # the cell gives each unit a thread, and a block has no more


@functools.cache
def triton_obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    try:
        version = importlib.import_module("triton").__version__
    except ImportError as error:
        return f"Triton cannot be imported ({error}); it needs Linux and `pip install triton`"
    if TorchVersion(version) < "3.6":
        return f"Triton {version} is installed, and the kernels need 3.6 or newer"

    from hybridqa_kernels.numerics import INTERPRETED

    if INTERPRETED and dtype == torch.bfloat16:
        return "Triton's interpreter (TRITON_INTERPRET=1) multiplies bfloat16 wrongly"
    if device.type == "cpu":
        needs = "CPU tensors need TRITON_INTERPRET=1, set before Triton is imported"
        return None if INTERPRETED else needs
    return _card_obstacle(device)


@functools.cache
def cell_obstacle(device: torch.device, too_wide: bool) -> str | None:
    if obstacle := _card_obstacle(device):
        return obstacle
    if too_wide:
        return (
            f"the CUDA cell takes at most {MAX_CELL_SIZE} units a direction; wider ones use cuDNN"
        )
    try:
        importlib.import_module("hybridqa._cuda_kernels")
    except ImportError as error:
        return (
            f"the CUDA cell is not built ({error}), so the BiGRU needs cuDNN; "
            "to build it, put nvcc on PATH and install hybridqa again"
        )
    return None


def _card_obstacle(device: torch.device) -> str | None:
    if torch.version.hip:
        return "the GPU kernels are for NVIDIA cards only"
    major, minor = torch.cuda.get_device_capability(device)
    if major < 8:
        name = torch.cuda.get_device_name(device)
        return f"{name} is sm_{major}{minor}, and the GPU kernels need sm_80 or newer"
    return None
