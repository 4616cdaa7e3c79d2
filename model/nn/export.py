"""Write a network as the ONNX graphs that the CPU serves, with torch's own exporter."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import torch
from torch import Tensor, nn

from physiostream.model.nn.network import Network

# The oldest ONNX Runtime that pyproject.toml allows must be able to read the graphs.
_OPSET = 18


class _Encoding(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, windows: Tensor) -> Tensor:
        return self.network.encode(windows)


def export_graphs(network: Network) -> dict[str, bytes]:
    """Return `Bundle.graphs`, for batches of any size. This takes a few seconds."""
    task, count = network.task, 5
    windows = torch.ones(count, len(task.channels), task.window)
    with torch.no_grad():
        graphs = {"encoder": _export(_Encoding(network), windows=windows)}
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
