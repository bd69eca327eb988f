"""The default device, on made-up cards."""

import logging

import pytest
import torch

from hybridqa.base import devices
from hybridqa.ops import cpu, gpu
from hybridqa.ops.dispatch import no_gain


@pytest.fixture
def card(monkeypatch, caplog):
    """Sets up a machine with two GPUs. Returns the devices that were tried."""

    def install(capability=(9, 0), hip=None, error=None):
        tried = []

        def ones(count, device):
            tried.append(str(device))
            if error:
                raise RuntimeError(error)
            return torch.zeros(count)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.version, "hip", hip)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "The card")
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
        monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
        obstacle = gpu.card_obstacle.__wrapped__
        monkeypatch.setattr(gpu, "triton_obstacle", lambda device, _: obstacle(device))
        return tried

    caplog.set_level(logging.INFO, "hybridqa")
    return install


NO_CODE = "CUDA error: no kernel image is available for execution on the device\nAdvice follows"


@pytest.mark.parametrize(
    ("machine", "fused", "reason"),
    [
        ({}, True, None),
        ({"capability": (7, 5)}, True, "The card is sm_75"),
        ({"capability": (7, 5)}, False, None),
        ({"hip": "7.0"}, True, "for NVIDIA cards only"),
        ({"hip": "7.0"}, False, None),
        ({"capability": (7, 0), "error": NO_CODE}, False, "no kernel image"),
        ({"error": "CUDA error: out of memory"}, True, "out of memory"),
    ],
)
def test_the_default_is_a_gpu_only_where_it_works_and_helps(card, caplog, machine, fused, reason):
    card(**machine)
    assert devices.choose_device(None, no_gain if fused else None).type == (
        "cpu" if reason else "cuda"
    )
    lines = "\n".join(caplog.messages).splitlines()
    assert [reason in line for line in lines] == ([True] if reason else [])
    assert devices.choose_device("cuda", no_gain if fused else None).type == "cuda"


def test_an_old_card_helps_where_the_cpu_has_no_kernels_either(card, monkeypatch):
    card((7, 5))
    monkeypatch.setattr(cpu, "obstacle", lambda: "no compiler was found")
    assert devices.choose_device(None, no_gain).type == "cuda"


def test_a_process_tries_only_its_own_gpu(card):
    tried = card()
    assert str(devices.choose_device(None, no_gain, gpu=1)) == "cuda:1"
    assert tried == ["cuda:1"]


@pytest.mark.parametrize(("capability", "emulates"), [((7, 5), True), ((8, 0), False)])
def test_which_cards_emulate_bfloat16(card, capability, emulates):
    card(capability)
    assert devices.emulates_bfloat16(torch.device("cuda")) == emulates
