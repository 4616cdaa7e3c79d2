"""Small untrained bundles, for tests of everything but accuracy."""

from functools import cache

import numpy as np
import torch

from physiostream.model.architecture import Architecture
from physiostream.model.bundle import Bundle, Calibration, Dictionary
from physiostream.model.nn.export import export_graphs
from physiostream.model.nn.network import Network
from physiostream.model.task import Task

TASK = Task("toy", "accel", ("x", "y", "z"), ("g",) * 3, 50.0, 25.0, 128, 64, ("a", "b", "c"))
CONTEXT = ((30, 300), (1.5, 4))


def random_network(task=TASK, **sizes):
    """Return it with the embeddings of 30 windows of noise."""
    torch.manual_seed(0)
    network = Network(task, Architecture(embedding=16, **sizes))
    state = torch.zeros(30, network.sizes.context_size)
    with torch.no_grad():
        for _ in range(30):
            windows = torch.randn(30, len(task.channels), task.window)
            embeddings, _ = network(windows, torch.arange(30), state)
    return network.eval(), embeddings.numpy()


def random_bundle(task=TASK, max_misfit=2.0, **sizes):
    bundle = _exported(
        task, **{name: size for name, size in sizes.items() if size or name != "context"}
    )
    return bundle.changed(calibration=Calibration(5.0, (0.1, 0.0, -0.1), max_misfit))


@cache
def _exported(task, **sizes):
    network, atoms = random_network(task, **sizes)
    dictionary = Dictionary(atoms, np.arange(30) % 3, tuple(f"toy:{n}" for n in range(30)))
    parts = network.sizes, network.weights(), export_graphs(network), dictionary
    return Bundle(task.name, task, *parts, Calibration(1, (0, 0, 0), 1))
