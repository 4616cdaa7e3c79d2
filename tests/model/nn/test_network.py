import pytest
import torch

from physiostream.model.nn.context import decayed_sums, lags
from support.bundles import random_network


def test_the_matrix_product_equals_the_plain_recurrence():
    torch.manual_seed(0)
    tracks = torch.repeat_interleave(torch.tensor([1, 700, 33]))[torch.randperm(734)]
    terms, state = torch.randn(len(tracks), 2, 3), torch.randn(3, 2, 3)
    decay = torch.tensor([[0.3], [0.99]])
    sums = decayed_sums(terms, decay, state[tracks], *lags(tracks)[:2])
    for row, track in enumerate(tracks):
        state[track] = decay * state[track] + terms[row]
        torch.testing.assert_close(sums[row], state[track], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_context_looks_back_and_never_ahead():
    network = random_network(context=((3, 30),))[0]
    windows, inputs = torch.randn(20, 3, 128), (torch.zeros(20).long(), torch.zeros(1, 66))
    before, _ = network(windows, *inputs)
    windows[10] *= 5
    after, _ = network(windows, *inputs)
    assert torch.equal(after[:10], before[:10])
    assert (after[11] - before[11]).abs().max() > 1e-3


@torch.no_grad()
def test_the_state_stays_bounded_however_long_a_stream_runs():
    network = random_network(context=((3, 300),))[0]
    features = network.features(torch.randn(1, 3, 128)).expand(5000, -1)
    tracks = torch.zeros(5000).long()
    _, state = network.embed(features, tracks, torch.zeros(1, network.sizes.context_size))
    torch.testing.assert_close(network.embed(features, tracks, state)[1], state, atol=1e-4, rtol=0)


@pytest.mark.parametrize("view", ["time", "spectral"])
@torch.no_grad()
def test_each_view_feeds_the_embedding(view):
    network, windows = random_network()[0], torch.randn(4, 3, 128)
    before = network.features(windows)
    for weight in getattr(network.encoder, view).parameters():
        weight.zero_()
    assert (network.features(windows) - before).abs().max() > 0.1
