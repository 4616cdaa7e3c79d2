"""Small untrained bundles, for tests of everything but accuracy."""

import torch

from physiostream.model.architecture import Architecture
from physiostream.model.bundle import Bundle, Calibration, Dictionary
from physiostream.model.nn.network import Network
from physiostream.model.task import Task

TASK = Task("toy", "accel", ("x", "y", "z"), ("g",) * 3, 50.0, 25.0, 128, 64, ("a", "b", "c"))


def random_bundle(seed=0, max_misfit=2.0, **sizes):
    """The atoms are the embeddings of 30 windows of noise."""
    torch.manual_seed(seed)
    network = Network(TASK, Architecture(embedding=16, **sizes))
    with torch.no_grad():
        for _ in range(30):
            state = torch.zeros(30, network.context_size)
            atoms, _ = network(torch.randn(30, 3, 128), torch.arange(30), state)
    dictionary = Dictionary(atoms, torch.arange(30) % 3, tuple(f"toy:{n}" for n in range(30)))
    calibration = Calibration(5.0, (0.1, 0.0, -0.1), max_misfit)
    return Bundle("toy", TASK, network.eval(), dictionary, calibration)
