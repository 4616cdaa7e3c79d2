import numpy as np
import pytest
import torch

from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from support.bundles import random_bundle

CONTEXT = ((30, 300), (1.5, 4))
WINDOWS = np.random.default_rng(0).standard_normal((300, 3, 128), np.float32)


def fresh(engine, tracks):
    return np.zeros((tracks, engine.context_size), np.float32)


@pytest.mark.parametrize("context", [(), CONTEXT])
def test_results_depend_on_neither_batch_mates_nor_how_a_track_is_split(context):
    engine = Engine(random_bundle(context=context), "cpu")
    tracks = np.random.default_rng(1).integers(0, 3, len(WINDOWS))
    together = engine.predict(WINDOWS, tracks, fresh(engine, 4))
    state = fresh(engine, 4)
    for row in range(len(WINDOWS)):
        alone = engine.predict(WINDOWS[row : row + 1], tracks[row : row + 1], state)
        state = alone.context
        np.testing.assert_allclose(alone.embeddings[0], together.embeddings[row], atol=1e-5)
        np.testing.assert_allclose(alone.probabilities[0], together.probabilities[row], atol=1e-4)
    np.testing.assert_allclose(state, together.context, atol=1e-5)
    assert not state[3].any()


def test_a_window_far_from_every_atom_is_unfamiliar():
    bundle = random_bundle(max_misfit=0.1)
    bundle.dictionary.atoms[:10] = bundle.network.features(torch.tensor(WINDOWS[:10])).detach()
    bundle.dictionary.atoms.div_(bundle.dictionary.atoms.norm(dim=1, keepdim=True))
    engine = Engine(bundle, "cpu")
    familiar = engine.predict(WINDOWS[:20], np.arange(20), fresh(engine, 20)).familiar
    assert familiar.tolist() == [True] * 10 + [False] * 10


def test_an_empty_batch_leaves_the_context_as_it_is():
    engine = Engine(random_bundle(context=CONTEXT), "cpu")
    prediction = engine.predict(WINDOWS[:0], np.arange(0), fresh(engine, 2) + 1)
    assert prediction.probabilities.shape == (0, 3)
    assert (prediction.context == 1).all()


def test_cuda_without_a_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="no CUDA device"):
        Engine(random_bundle(), "cuda")
