"""Turn a torch function into an ONNX model, by running it once and noting what it calls.

torch's own exporter takes seconds, and this takes milliseconds, so it can be done whenever a
bundle is loaded and there is no second copy of a network to go stale. It covers functions that
keep the batch on axis 0 and treat its rows apart.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from physiostream.model.nn.onnx_graph import Graph
from physiostream.model.nn.onnx_rules import RULES


class _Recorder(TorchFunctionMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        graph, kwargs = self._graph, kwargs or {}
        result = func(*args, **kwargs)
        results = _tensors([result])
        if results and any(map(graph.varies, _tensors([*args, *kwargs.values()]))):
            # A property, such as `mT`, arrives as its descriptor's `__get__`.
            name = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
            if name not in RULES:
                raise NotImplementedError(f"torch's {name} has no rule in onnx_rules.py")
            names = RULES[name](graph, result, *args, **kwargs)
            for tensor, value in zip(results, [names] if isinstance(names, str) else names):  # noqa: B905
                graph.bind(tensor, value)
        return result


def export(function: Callable[..., Sequence[Tensor]], **examples: Tensor) -> bytes:
    """Return `function(**examples)` as a serialised model, for batches of any size."""
    graph = Graph(examples)
    with torch.no_grad(), _Recorder(graph):
        results = function(**examples)
    return graph.serialise(results)


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    flat = (each for v in values for each in (v if isinstance(v, list | tuple) else [v]))
    return [each for each in flat if isinstance(each, Tensor)]
