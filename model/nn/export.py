"""Write a network as the ONNX graphs that the CPU serves, with torch's own exporter."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.nn.network import Network

# The oldest ONNX Runtime that pyproject.toml allows must be able to read the graphs.
_OPSET = 18
_BLOCK = 16


class _Encoding(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, windows: Tensor) -> Tensor:
        return self.network.encode(windows)


def _widened(network: Network) -> Network:
    """Return the same function, with channels of zeros added to the time view's layers.

    ONNX Runtime pools whole blocks of channels several times as fast as any other number.
    """
    network = deepcopy(network)
    for branch in network.encoder.time.branches if network.encoder.time else ():
        assert isinstance(branch, nn.Sequential)
        added = 0
        for layer in branch:
            if isinstance(layer, nn.Conv2d):
                width, before = layer.out_channels, added
                added = -width % _BLOCK
                layer.weight.data = functional.pad(layer.weight, (0, 0, 0, 0, 0, before, 0, added))
            elif isinstance(layer, nn.BatchNorm2d):
                for each in (*layer.parameters(), layer.running_mean, layer.running_var):
                    assert each is not None
                    each.data = functional.pad(each, (0, added))
        branch.register_forward_hook(lambda _, __, out, width=width: out[:, :width])
    return network


def export_graphs(network: Network) -> dict[str, bytes]:
    """Return `Bundle.graphs`, for batches of any size. This takes a few seconds."""
    task, count = network.task, 5
    windows = torch.ones(count, len(task.channels), task.window)
    with torch.no_grad():
        graphs = {"encoder": _export(_Encoding(_widened(network)), windows=windows)}
        if network.context:
            graphs["context"] = _export(
                network.context,
                features=network.features(windows),
                tracks=torch.arange(count),
                before=torch.zeros(count, network.sizes.context_size),
            )
    return graphs


def _export(module: nn.Module, **inputs: Tensor) -> bytes:
    with _quietly():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            dynamic_shapes=[{0: "batch"} for _ in inputs],
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes where each step is in the source, with this machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    for part in graph.initializer:
        del part.metadata_props[:]
    serialised: bytes = model.SerializeToString()
    return serialised


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints its progress, and warns of packages that it could also convert."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
            yield
    finally:
        logger.setLevel(level)
