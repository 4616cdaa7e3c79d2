"""The GPU path: its logic on the CPU, and its parity where there is a GPU."""

import copy
from dataclasses import astuple

import numpy as np
import pytest
import torch

from physiostream.model.bundle import load_bundle
from physiostream.model.engine import Engine
from physiostream.model.nn import cuda
from physiostream.model.readout import Readout
from physiostream.model.task import shipped_tasks
from support.bundles import random_bundle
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
        # Atoms of equal weight may come in either order, so the last field is left out.
        for mine, wanted in zip(astuple(ours)[:-1], astuple(theirs)[:-1], strict=True):
            if wanted is not None:
                np.testing.assert_allclose(mine, wanted, atol=1e-4, rtol=1e-4)
        context = theirs.context


@pytest.mark.parametrize("context", [(), ((3, 30),)])
def test_slices_and_padded_buckets_give_the_cpu_results(monkeypatch, context):
    monkeypatch.setattr(cuda, "SLICE", 16)
    bundle, gpu = random_bundle(context=context), StandIn()
    engine = Engine(bundle, "cpu")
    engine._runner = cuda.CudaRunner(bundle, gpu)
    windows = np.random.default_rng(0).standard_normal((50, 3, 128), np.float32)
    assert_parity(engine, Engine(bundle, "cpu"), windows, [8, 5, 1, 53, 0, 32, 7])
    assert [shape[0] for shape in gpu.captured if len(shape) == 3] == [8, 1, 16]


@pytest.mark.parametrize("task", shipped_tasks())
def test_the_graphed_stages_never_read_a_value_on_the_host(task):
    """A tensor on the meta device has no values, so any step that needs one raises."""
    bundle, meta = load_bundle(task), torch.device("meta")
    network = copy.deepcopy(bundle.network).to(meta)
    windows = torch.empty(4, len(bundle.task.channels), bundle.task.window, device=meta)
    with torch.inference_mode():
        features = network.features(windows)
        results = Readout(bundle, meta)(features[:, : network.sizes.embedding], True)
    assert all(result.is_meta and len(result) == 4 for result in results)


def test_tf32_is_off_inside_and_as_the_caller_had_it_afterwards(request):
    torch.backends.cuda.matmul.allow_tf32 = True
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    with cuda.full_precision():
        assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("task", shipped_tasks())
def test_the_gpu_gives_the_cpu_results(task):
    engine = Engine(task, "cuda")
    windows = simulated_windows(engine.task, 200)
    assert_parity(engine, Engine(task, "cpu"), windows, [1, 8, 5, 300, 2 * cuda.SLICE + 3, 1])
