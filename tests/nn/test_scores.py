import pytest
import torch
from torch.nn.functional import linear

from hybridqa import nn

LAYERS = {
    "additive": (lambda **x: nn.AdditiveAttention(24, 24, 33, **x), "w_query", "w_key"),
    "gated": (lambda **x: nn.GatedAttentionGRU(24, 24, 8, 33, **x), "w_passage", "w_question"),
    "self": (lambda **x: nn.SelfMatching(24, 8, 33, **x), "w_query", "w_key"),
}


def share_that_finds_itself(layer, one, other):
    words = torch.randn(40, 24) / 2
    queries = linear(words, getattr(layer, one), layer.score_bias)
    scores = torch.tanh(queries[:, None] + linear(words, getattr(layer, other))) @ layer.v
    return (scores.argmax(dim=1) == torch.arange(40)).float().mean()


@pytest.mark.parametrize("kind", LAYERS)
def test_the_similarity_start_scores_a_word_highest_against_itself(kind):
    torch.manual_seed(0)
    make, *sides = LAYERS[kind]
    assert share_that_finds_itself(make(bias=True), *sides) < 0.2
    layer = make(similarity_start=True)
    assert share_that_finds_itself(layer, *sides) == 1
    layer.to_empty(device="cpu").reset_parameters()
    assert share_that_finds_itself(layer, *sides) == 1


@pytest.mark.parametrize("kind", LAYERS)
def test_a_bias_is_asked_for_starts_at_zero_and_counts(kind):
    make, x = LAYERS[kind][0], torch.randn(2, 5, 24)
    inputs = {"additive": (x, x, x), "gated": (x, x), "self": (x,)}[kind]
    plain, biased = make(), make(bias=True)
    assert biased.load_state_dict(plain.state_dict(), strict=False).missing_keys == ["score_bias"]
    assert torch.equal(biased(*inputs), plain(*inputs))
    torch.nn.init.ones_(biased.score_bias)
    assert not torch.allclose(biased(*inputs), plain(*inputs))


def test_likeness_needs_inputs_of_one_size():
    with pytest.raises(ValueError, match="one size, but they have 6 and 4"):
        nn.GatedAttentionGRU(6, 4, 8, 2, similarity_start=True)
