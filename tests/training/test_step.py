import copy
import os
from unittest import mock

import pytest
import torch

from hybridqa.data.synthetic import random_batch
from hybridqa.models.config import PRESETS, NetworkConfig
from hybridqa.models.hybrid import HybridNetwork
from hybridqa.ops._accuracy import without_cudnn
from hybridqa.training.step import PRECISIONS, TrainingStep


def network(dropout=0.0):
    torch.manual_seed(0)
    return HybridNetwork(NetworkConfig(16, 16, dropout=dropout), "fast")


def gpu_step(preset, backend, precision):
    torch.manual_seed(0)
    model = HybridNetwork(PRESETS[preset], backend).cuda()
    return TrainingStep(
        model, precision=precision, optimizer="muon" if preset == "best" else "adam"
    )


def batch_for(preset, *shape, seed):
    """For `best`, the last passage is a rival."""
    batch = random_batch(*shape, ragged=True, seed=seed)
    return batch._replace(answers=batch.answers[:-1]) if preset == "best" else batch


def test_a_step_is_clipped_adam():
    ours, batch = network().double(), random_batch(4, 9, 3, ragged=True)
    batch = batch._replace(vectors=batch.vectors.double())
    plain = copy.deepcopy(ours)
    step, adam = TrainingStep(ours, max_grad_norm=1e-3), torch.optim.Adam(plain.parameters())
    for lr in (1e-2, 5e-3, 1e-3):
        step.set_lr(lr)
        adam.param_groups[0]["lr"] = lr
        adam.zero_grad()
        (loss := plain.loss(batch)).backward()
        assert torch.nn.utils.clip_grad_norm_(plain.parameters(), 1e-3) > 1e-3
        adam.step()
        torch.testing.assert_close(step(batch), loss)
    torch.testing.assert_close(list(ours.parameters()), list(plain.parameters()))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_batch_is_overfitted_in_each_precision(precision, device):
    step = TrainingStep(network().to(device), precision=precision, lr=0.02)
    batch = random_batch(4, 9, 3)
    batch = batch._replace(answers=batch.answers[:, [0, 0]]).to(device)  # one word is learnt soon
    losses = [step(batch).item() for _ in range(30)]
    assert losses[0] > 4
    assert losses[-1] < 0.05


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("preset", ["small", "best"])
def test_a_step_never_waits_for_the_gpu(precision, preset):
    step, batch = gpu_step(preset, "fast", precision), batch_for(preset, 4, 9, 3, seed=0)
    step(batch.to("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        step.set_lr(1e-4)
        loss = step(batch.to("cuda"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def losses_and_weights(backend, precision="fp32", graphs=4, preset="small"):
    """Fifty steps with dropout and a falling rate, on shapes that come round again."""
    with mock.patch.dict(os.environ, HYBRIDQA_CUDA_GRAPHS="1"):
        step = gpu_step(preset, backend, precision)
    tables, losses = random_batch(1, 1, 1).to("cuda"), []  # a graph holds their addresses
    for index in range(50):
        step.set_lr(1e-3 * (1 - index / 50))
        size, words = (5, 3)[index % 7 == 6], (9, 40, 32, 21, 33)[index % 5]
        batch = batch_for(preset, size, words, 3 + index % 4, seed=index)
        batch = batch._replace(vectors=tables.vectors, spellings=tables.spellings)
        losses.append(step(batch.to("cuda")))
    assert not step.graphs or sum(map(bool, step.graphs._captured.values())) == graphs
    return torch.stack(losses), torch.cat([x.detach().flatten() for x in step.parameters])


@pytest.mark.gpu
def test_replayed_fused_steps_follow_the_reference():
    with without_cudnn():
        wanted = losses_and_weights("reference")[0]
    torch.testing.assert_close(losses_and_weights("fast")[0], wanted, atol=1e-3, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("preset", ["small", "best"])
def test_replaying_gives_the_bits_of_running(precision, preset, monkeypatch):
    replayed = losses_and_weights("fast", precision, preset=preset)
    monkeypatch.setattr("hybridqa.training.graphs._MOST_GRAPHS", 0)
    ran = losses_and_weights("fast", precision, 0, preset)
    torch.testing.assert_close(ran, replayed, atol=0, rtol=0)


@pytest.mark.gpu
def test_a_capture_that_runs_out_of_memory_changes_no_result(monkeypatch):
    wanted, loss = losses_and_weights("fast"), HybridNetwork.loss

    def short_of_memory(network, batch):
        found = loss(network, batch)
        if torch.cuda.is_current_stream_capturing() and batch.passage.shape[1] == 64:
            torch.empty(2**42, device="cuda")
        return found

    monkeypatch.setattr(HybridNetwork, "loss", short_of_memory)
    torch.testing.assert_close(losses_and_weights("fast", graphs=0), wanted, atol=0, rtol=0)
