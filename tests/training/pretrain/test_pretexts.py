import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from physiostream.model.nn.encoder import Encoder
from physiostream.training.augment.steps import Augment
from physiostream.training.pretrain.losses import pair_head
from physiostream.training.pretrain.pretexts import PRETEXTS, Heads, PretextBatch
from physiostream.training.tune.encoder import semitime_loss
from support.lessons import corpus_of, recipe_with

BATCH = 16
PICK = math.log(BATCH)
CHANCE = {
    "cross_prediction": 4 * PICK,
    "predictive_coding": 4 * PICK,
    "contextual_contrast": 2 * math.log(2 * BATCH - 1),
    "contrastive_mapping": math.log(2 * BATCH - 1),
    "neighbour_detection": math.log(2),
    "trial_discrimination": math.log(2),
    "augmentation_recognition": math.log(3),
}


def tones():
    """Each track has a pitch of its own, so a window tells its future, neighbour and track."""
    corpus = corpus_of(tracks=12, length=10)
    phases = np.random.default_rng(0).uniform(0, 7, (120, 1, 1))
    turns = 0.2 * (1 + corpus.tracks.numpy()[:, None, None])
    return replace(corpus, samples=np.sin(turns * np.arange(64) + phases).astype(np.float32))


def parts(*settings):
    torch.manual_seed(0)
    recipe = recipe_with(
        'pretrain.strong=[{name="jitter",sigma=0.5},{name="time_mask",share=0.3}]',
        "pretrain.transformer_width=16",
        *settings,
    )
    encoder, plan = Encoder(recipe.task, recipe.architecture), recipe.pretrain
    heads = Heads({"time": 8, "spectral": 8}, 8, plan)
    return encoder, heads, Augment(plan.weak, recipe.task), Augment(plan.strong, recipe.task), plan


def final_loss(modules, loss, steps=70):
    optimiser, values = torch.optim.Adam(nn.ModuleList(modules).parameters(), 0.01), []
    for _ in range(steps):
        optimiser.zero_grad()
        values.append(loss())
        values[-1].backward()
        optimiser.step()
    return torch.stack(values[-10:]).mean().item()


@pytest.mark.parametrize("name", PRETEXTS)
def test_each_task_is_learnt_well_beyond_chance(name):
    encoder, heads, *rest = parts()
    corpus = tones()

    def loss():
        return PRETEXTS[name](
            PretextBatch(encoder, heads, corpus, torch.randperm(120)[:BATCH], *rest)
        )

    assert final_loss([encoder, heads], loss) < 0.8 * CHANCE[name]


@pytest.mark.parametrize(
    ("name", "learnt"), [("cross_prediction", False), ("predictive_coding", True)]
)
def test_only_cross_prediction_depends_on_the_other_augmentation(name, learnt):
    encoder, heads, weak, _, plan = parts()
    corpus = tones()

    def strangers(windows, **_):
        return windows[torch.randperm(len(windows))]

    def loss():
        rows = torch.randperm(120)[:BATCH]
        return PRETEXTS[name](PretextBatch(encoder, heads, corpus, rows, weak, strangers, plan))

    assert (final_loss([encoder, heads], loss) < 0.85 * CHANCE[name]) == learnt


def test_the_papers_loss_reaches_every_branch_and_both_views():
    encoder, heads, *rest = parts()
    for _ in range(10):
        batch = PretextBatch(encoder, heads, tones(), torch.arange(0, 120, 8), *rest)
        (PRETEXTS["cross_prediction"](batch) + PRETEXTS["contextual_contrast"](batch)).backward()
    for view in (*encoder.time.branches, encoder.spectral):
        assert all(weight.grad.abs().sum() > 0 for weight in view.parameters() if weight.ndim > 1)


def test_semitime_learns_which_halves_belong_together():
    encoder, _, weak, *_ = parts()
    corpus, head = tones(), pair_head(8)

    def loss():
        return semitime_loss(encoder, head, corpus.windows(torch.randperm(120)[:BATCH]), weak)

    assert final_loss([encoder, head], loss) < 0.6 * math.log(2)


def test_neighbours_and_trials_never_cross_a_recording():
    corpus, rows = tones(), torch.arange(120)
    beside, (same, other) = corpus.neighbours(rows), corpus.same_and_other_track(rows)
    assert ((beside - rows).abs() == 1).all() and (corpus.tracks[beside] == corpus.tracks).all()
    assert (corpus.tracks[same] == corpus.tracks).all()
    assert (corpus.tracks[other] != corpus.tracks).all()
