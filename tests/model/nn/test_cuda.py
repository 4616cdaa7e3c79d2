"""The GPU path: its logic on the CPU, and its parity where there is a GPU."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from physiostream.model import engine as engines
from physiostream.model.bundle import load_bundle
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.manifest import shipped_tasks
from physiostream.model.nn import cuda
from physiostream.model.nn.network import Network, torch_library
from physiostream.model.readout import Readout
from support.bundles import CONTEXT, random_bundle
from support.windows import simulated_windows


class StandIn:
    """Like a graph, a replay reads one fixed tensor and writes over its earlier results."""

    device = torch.device("cpu")

    def __init__(self):
        self.captured = []

    def upload(self, array):
        return torch.tensor(array)

    def download(self, tensors):
        return [tensor.numpy() for tensor in tensors]

    def capture(self, stage, rows):
        self.captured.append(tuple(rows.shape))
        results = [torch.zeros_like(result) for result in stage(rows)]

        def replay():
            for result, value in zip(results, stage(rows), strict=True):
                result.copy_(value)

        return replay, results


def assert_parity(engine, reference, windows, sizes):
    """Call after call, with context carried, and with each bucket used again by fewer rows."""
    random = np.random.default_rng(0)
    context = np.zeros((9, engine.context_size), np.float32)
    for call, size in enumerate(sizes):
        inputs = windows[random.integers(len(windows), size=size)], random.integers(9, size=size)
        ours, theirs = (
            each.predict(*inputs, context, evidence=call % 2 == 0) for each in (engine, reference)
        )
        for name in (
            "embeddings",
            "signatures",
            "channel_scores",
            "context",
            "probabilities",
            "familiar",
            "residuals",
        ):
            mine, wanted = getattr(ours, name), getattr(theirs, name)
            np.testing.assert_allclose(mine, wanted, atol=1e-4, rtol=1e-4)
        if theirs.weights is not None:
            # Rounding moves weight between atoms that are nearly the same.
            np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-3)
        context = theirs.context
    inputs = windows[:20], np.arange(20) % 3, context, np.arange(20) % 4 == 0
    ours, theirs = (each.preview(*inputs).probabilities for each in (engine, reference))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("context", [(), CONTEXT])
def test_slices_and_padded_buckets_give_the_cpu_results(monkeypatch, context):
    monkeypatch.setattr(cuda, "SLICE", 16)
    bundle, gpu = random_bundle(context=context), StandIn()
    engine = Engine(bundle, "cpu")
    engine._runner = cuda.CudaRunner(bundle, gpu)
    windows = np.random.default_rng(0).standard_normal((50, 3, 128), np.float32)
    assert_parity(engine, Engine(bundle, "cpu"), windows, [8, 5, 1, 53, 0, 32, 7])
    assert [shape[0] for shape in gpu.captured if len(shape) == 3] == [8, 1, 16, 4]


@pytest.mark.parametrize("task", shipped_tasks())
def test_the_graphed_stages_never_read_a_value_on_the_host(task):
    """A tensor on the meta device has no values, so any step that needs one raises."""
    bundle, meta = load_bundle(task), torch.device("meta")
    network = Network.of(bundle).to(meta)
    windows = torch.empty(4, len(bundle.task.channels), bundle.task.window, device=meta)
    with torch.inference_mode():
        features = network.encode(windows)
        results = Readout(bundle.dictionary, bundle.calibration, torch_library(meta))(
            features[:, : network.sizes.embedding], True
        )
    assert all(result.is_meta and len(result) == 4 for result in results)


@pytest.mark.parametrize(
    "setting",
    ["cuda.matmul.allow_tf32 = True", "fp32_precision = 'tf32'", "fp32_precision = 'ieee'"],
)
def test_tf32_is_off_inside_and_as_the_caller_had_it_afterwards(setting):
    script = f"""
import torch
from physiostream.model.nn.cuda import full_precision
torch.backends.{setting}
def now():
    return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision
before = now()
with full_precision():
    assert "tf32" not in now()
assert now() == before
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


class Full(StandIn):
    def upload(self, array):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 MiB")


class Wrong(StandIn):
    def upload(self, array):
        return super().upload(array[::-1].copy())


def with_gpu(monkeypatch, gpu):
    monkeypatch.setattr(engines, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(cuda, "Gpu", gpu)


@pytest.mark.parametrize(("gpu", "cause"), [(Full, "out of memory"), (Wrong, "results differ")])
def test_a_gpu_that_fails_its_trial_is_named_and_not_used(monkeypatch, caplog, gpu, cause):
    with_gpu(monkeypatch, gpu)
    assert Engine("activity").device == "cpu"
    assert cause in caplog.text
    with pytest.raises(UserError, match=cause):
        Engine("activity", "cuda")


@pytest.mark.parametrize("task", shipped_tasks())
def test_threads_that_share_a_gpu_engine_keep_their_own_labels(monkeypatch, task):
    with_gpu(monkeypatch, StandIn)
    engine, reference = Engine(task), Engine(task, "cpu")
    assert engine.device == "cuda"
    windows = simulated_windows(engine.task, 60)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: assert_parity(engine, reference, windows[n:], [8] * 4), range(8)))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("task", shipped_tasks())
def test_the_gpu_gives_the_cpu_results(task):
    engine = Engine(task, "cuda")
    windows = simulated_windows(engine.task, 200)
    assert_parity(engine, Engine(task, "cpu"), windows, [1, 8, 5, 300, 2 * cuda.SLICE + 3, 1])
