import math

import pytest
import torch

from physiostream.training.pretrain.losses import LOSSES, TRIPLET_MARGIN, relation_loss

APART = torch.eye(4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nt_xent", math.log(1 + 6 / math.e**2)),
        ("info_nce", math.log(1 + 3 / math.e**2)),
        ("nce", math.log(1 + 1 / math.e**2) + math.log(2)),
        ("triplet", 0),
    ],
)
def test_orthogonal_pairs_give_the_value_worked_out_by_hand(name, expected):
    assert LOSSES[name](APART, 3 * APART, 0.5) == pytest.approx(expected, abs=1e-6)


def test_the_triplet_hinge_punishes_a_negative_that_is_nearer_than_the_positive():
    assert LOSSES["triplet"](APART[:2], APART[[1, 0]], 1) == pytest.approx(1 + TRIPLET_MARGIN)


@pytest.mark.parametrize("name", LOSSES)
def test_descent_makes_each_anchor_nearest_to_its_own_positive(name):
    torch.manual_seed(0)
    anchors, positives = torch.randn(8, 16, requires_grad=True), torch.randn(8, 16)
    optimiser = torch.optim.Adam([anchors], 0.1)
    for _ in range(60):
        optimiser.zero_grad()
        LOSSES[name](anchors, positives, 0.2).backward()
        optimiser.step()
    nearest = torch.cosine_similarity(anchors[:, None], positives[None], 2).argmax(1)
    assert nearest.tolist() == list(range(8))


def test_the_relation_loss_rewards_yes_for_related_pairs_and_no_for_others():
    def same(pairs):
        return 20 * (pairs[:, :4] * pairs[:, 4:]).sum(1, keepdim=True) - 10

    assert relation_loss(same, APART, APART, APART.roll(1, 0)) < 1e-3
    assert relation_loss(same, APART, APART, APART) == pytest.approx(5, abs=0.01)
