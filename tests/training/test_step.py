import copy

import pytest
import torch

from hybridqa.data.synthetic import random_batch
from hybridqa.models.config import NetworkConfig
from hybridqa.models.hybrid import HybridNetwork
from hybridqa.training.step import PRECISIONS, TrainingStep


def network(dropout=0.0):
    torch.manual_seed(0)
    return HybridNetwork(NetworkConfig(16, 16, dropout=dropout), "fast")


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
def test_a_step_never_waits_for_the_gpu(precision):
    step = TrainingStep(network(0.15).cuda(), precision=precision)
    batch = random_batch(4, 9, 3, ragged=True)
    step(batch.to("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        step.set_lr(1e-4)
        loss = step(batch.to("cuda"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.gpu
def test_a_cuda_graph_replays_the_step():
    eager, captured = (TrainingStep(network().cuda(), lr=0.01) for _ in range(2))
    batch = random_batch(4, 9, 3, ragged=True).to("cuda")
    expected = [eager(batch).item() for _ in range(4)]
    with torch.cuda.stream(torch.cuda.Stream()):
        captured(batch)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = captured(batch)
    for value in expected[1:]:
        graph.replay()
        assert loss.item() == pytest.approx(value, abs=1e-4)
