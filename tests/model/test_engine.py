import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from physiostream.model.ancr import Ancr
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.manifest import shipped_tasks
from physiostream.model.nn.network import Network
from support.bundles import CONTEXT, random_bundle
from support.windows import simulated_windows

ARCHITECTURES = {
    "plain": {},
    "context": {"context": CONTEXT},
    "bands": {
        "frame": "gravity",
        "standardise": True,
        "n_fft": 50,
        "fft_hop": 15,
        "bands": 8,
        "max_hz": 20,
    },
    "planes": {"spectrum": "planes", "fft_hop": 4, "kernels": ()},
    "time-only": {"spectrum": "none", "pool_padding": 1, "dropout": 0.35},
}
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
    engine, atoms = Engine(bundle, "cpu"), bundle.dictionary.atoms.copy()
    atoms[:10] = engine.predict(WINDOWS[:10], np.arange(10), fresh(engine, 10)).embeddings
    engine = Engine(bundle.changed(dictionary=replace(bundle.dictionary, atoms=atoms)), "cpu")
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


@pytest.mark.parametrize("sizes", ARCHITECTURES.values(), ids=ARCHITECTURES)
@pytest.mark.parametrize("tracks", [np.arange(40)[::-1], np.arange(40) % 7], ids=["live", "runs"])
def test_the_engine_gives_what_the_torch_definition_gives(sizes, tracks):
    bundle = random_bundle(**sizes)
    engine = Engine(bundle, "cpu")
    context = engine.predict(WINDOWS[100:141], np.arange(41), fresh(engine, 41)).context
    served = engine.predict(WINDOWS[:40], tracks, context, evidence=True)
    with torch.no_grad():
        inputs = (torch.tensor(array.copy()) for array in (WINDOWS[:40], tracks, context))
        embeddings, state = Network.of(bundle)(*inputs)
    coding = Ancr(bundle.dictionary.atoms, bundle.dictionary.classes)(embeddings.numpy())
    np.testing.assert_allclose(served.embeddings, embeddings, atol=1e-5)
    np.testing.assert_allclose(served.context, state, atol=1e-5)
    probabilities = softmax(bundle.calibration.scores(coding.residuals), 1)
    np.testing.assert_allclose(served.probabilities, probabilities, atol=1e-4)
    np.testing.assert_allclose(served.weights, -np.sort(-coding.z)[:, :5], atol=1e-4)


@pytest.mark.parametrize("task", shipped_tasks())
def test_a_shipped_model_gives_the_same_probabilities_in_any_batch(task):
    engine = Engine(task, "cpu")
    windows = simulated_windows(engine.task, 150)
    tracks = np.zeros(len(windows), np.int64)
    together = engine.predict(windows, tracks, fresh(engine, 1))
    for size in (1, 7):
        state, parts = fresh(engine, 1), []
        for at in range(0, len(windows), size):
            part = engine.predict(windows[at : at + size], tracks[at : at + size], state)
            state = part.context
            parts.append(part.probabilities)
        np.testing.assert_allclose(np.concatenate(parts), together.probabilities, atol=1e-4)


def test_a_window_that_overflows_spoils_no_batch_mate():
    engine, windows = Engine(random_bundle(context=CONTEXT), "cpu"), WINDOWS[:8].copy()
    clean = engine.predict(windows, np.arange(8), fresh(engine, 8)).probabilities
    windows[3] *= 1e30
    spoilt = engine.predict(windows, np.arange(8), fresh(engine, 8)).probabilities
    assert np.isnan(spoilt[3]).all()
    np.testing.assert_allclose(np.delete(spoilt, 3, 0), np.delete(clean, 3, 0), atol=1e-6)


def test_the_runtime_keeps_no_telemetry(tmp_path):
    """With telemetry on, ONNX Runtime stores a device id and a queue of events under the home."""
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    script = "from physiostream.model.engine import Engine; Engine('activity', 'cpu')"
    home = {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment | home, check=True)
    assert not list(tmp_path.iterdir())
