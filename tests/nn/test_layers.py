import pytest
import torch

from hybridqa import nn


def test_bigru_equals_torchs_with_copied_weights():
    torch.manual_seed(0)
    ours, theirs = nn.BiGRU(5, 3), torch.nn.GRU(5, 3, batch_first=True, bidirectional=True)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.detach().copy_(mine)
    x = torch.randn(2, 7, 5)
    torch.testing.assert_close(ours(x), theirs(x)[0])


def test_additive_attention_projects_its_query_and_key():
    torch.manual_seed(0)
    layer = nn.AdditiveAttention(4, 5, 3)
    query, key, value = torch.randn(1, 2, 4), torch.randn(1, 6, 5), torch.randn(1, 6, 7)
    pairs = (query[0] @ layer.w_query.T)[:, None] + key[0, :4] @ layer.w_key.T
    expected = torch.softmax(pairs.tanh() @ layer.v, dim=1) @ value[0, :4]
    torch.testing.assert_close(layer(query, key, value, None, torch.tensor([4]))[0], expected)


def test_a_reversed_gated_layer_reads_from_the_end():
    torch.manual_seed(0)
    forward, backward = (nn.GatedAttentionGRU(4, 5, 6, 3, reverse=r) for r in (False, True))
    backward.load_state_dict(forward.state_dict())
    passage, question = torch.randn(2, 7, 4), torch.randn(2, 3, 5)
    torch.testing.assert_close(
        backward(passage, question), forward(passage.flip(1), question).flip(1)
    )


def test_the_pointer_gives_padding_no_probability_and_survives_empty_rows():
    layer = nn.PointerNet(4, 5, 3)
    lengths = torch.tensor([6, 2, 0]), torch.tensor([0, 3, 3])
    for logits in layer(torch.randn(3, 6, 4), torch.randn(3, 3, 5), *lengths):
        assert logits.isfinite().all()
        assert logits.softmax(dim=1)[1, 2:].sum() == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.SelfMatching(4, 2, 3, v=torch.nn.Parameter(torch.ones(4))), r"v must .*\[3\]"),
        (lambda: nn.SelfMatching(4, 2, 3, w_gate=torch.ones(8, 8)), "w_gate must be an nn.Param"),
        (lambda: nn.PointerNet(4, 5, 0), "at least 1"),
        (lambda: nn.PointerNet(4, 5, 3)(torch.ones(1, 2, 9), torch.ones(1, 2, 5)), "passage must"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
