"""The ONNX form of each torch call that the network makes.

A rule takes the graph, the call's result and the call's own arguments, and returns the name of
the value, or of each value. An argument that a rule does not list is an error, never ignored.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from physiostream.model.nn.onnx_graph import Graph, Operand

Rule: TypeAlias = Callable[..., str | list[str]]
Sizes: TypeAlias = int | Sequence[int]


def _plain(operator: str) -> Rule:
    return lambda g, out, *operands, inplace=False: g.add(operator, *operands)


def _reduction(operator: str) -> Rule:
    def rule(g: Graph, out: Tensor, x: Tensor, dim: Sizes, keepdim: bool = False) -> str:
        return g.add(operator, x, [dim] if isinstance(dim, int) else dim, keepdims=int(keepdim))

    return rule


def _unchanged(g: Graph, out: Tensor, x: Tensor, *_: Any, **__: Any) -> str:
    return g.name(x)


def _reshape(g: Graph, out: Tensor, x: Operand, *_: Any, **__: Any) -> str:
    return g.add("Reshape", x, [-1, *out.shape[1:]])


def _transpose(g: Graph, out: Tensor, x: Tensor, first: int = -1, second: int = -2) -> str:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return g.add("Transpose", x, perm=order)


def _slice(g: Graph, x: Operand, axis: int, start: int, stop: int, step: int = 1) -> str:
    return g.add("Slice", x, [start], [stop], [axis], [step])


def _index(g: Graph, out: Tensor, x: Tensor, index: Any) -> str:
    if isinstance(index, Tensor):
        _check_all_rows(x, 0, index)
        return g.name(x)
    parts = [part for part in (index if isinstance(index, tuple) else [index]) if part is not None]
    if Ellipsis in parts:
        at = parts.index(Ellipsis)
        parts[at : at + 1] = [slice(None)] * (x.ndim - len(parts) + 1)
    if not out.numel():
        return g.add("Slice", g.add("Flatten", x), [0], [0], [1])
    value, shape = g.name(x), list(x.shape)
    for axis, part in enumerate(parts):
        if part != slice(None):
            span = part if isinstance(part, slice) else slice(part, part + 1 or None)
            value = _slice(g, value, axis, *span.indices(shape[axis]))
    return _reshape(g, out, value) if out.ndim != x.ndim or None in index else value


def _split(g: Graph, out: Sequence[Tensor], x: Tensor, sizes: Sizes, dim: int) -> list[str]:
    ends = torch.tensor([part.shape[dim] for part in out]).cumsum(0).tolist()
    return [_slice(g, x, dim, start, stop) for start, stop in zip([0, *ends], ends, strict=False)]


def _roll(g: Graph, out: Tensor, x: Tensor, shift: int, dim: int) -> str:
    size = x.shape[dim]
    cut = -shift % size
    return g.add("Concat", _slice(g, x, dim, cut, size), _slice(g, x, dim, 0, cut), axis=dim)


def _unfold(g: Graph, out: Tensor, x: Tensor, dim: int, size: int, step: int) -> str:
    """Gather whole blocks, which is much quicker than sample by sample."""
    assert dim in (-1, x.ndim - 1)
    block = math.gcd(size, step, x.shape[-1])
    blocks = g.add("Reshape", x, [-1, *x.shape[1:-1], x.shape[-1] // block, block])
    places = torch.arange(x.shape[-1] // block).unfold(0, size // block, step // block)
    return _reshape(g, out, g.add("Gather", blocks, places, axis=x.ndim - 1))


def _pad(g: Graph, out: Tensor, x: Tensor, pad: Sequence[int], mode: str, value: float) -> str:
    assert mode == "constant" and len(pad) == 2
    return g.add("Pad", x, pad, value or 0.0, [-1])


def _check_all_rows(x: Tensor, dim: int, index: Tensor) -> None:
    """With one window a track, context's gathers and scatters take every row in order."""
    if dim or not torch.equal(index, torch.arange(len(x))):
        raise NotImplementedError("a function that mixes the rows of a batch cannot be exported")


def _index_add(g: Graph, out: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor) -> str:
    _check_all_rows(x, dim, index)
    return g.add("Add", x, source)


def _index_copy(g: Graph, out: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor) -> str:
    _check_all_rows(x, dim, index)
    return g.name(source)


def _pair(size: Sizes) -> list[int]:
    return [size, size] if isinstance(size, int) else list(size)


def _convolution(g: Graph, out: Tensor, x: Tensor, weight: Tensor, bias: Any, *sizes: Any) -> str:
    stride, padding, dilation, groups = sizes
    operands = (x, weight) if bias is None else (x, weight, bias)
    layout = {"strides": stride, "pads": 2 * padding, "dilations": dilation, "group": groups}
    return g.add("Conv", *operands, kernel_shape=weight.shape[2:], **layout)


def _max_pool(
    g: Graph,
    out: Tensor,
    x: Tensor,
    size: Sizes,
    stride: Any = None,
    padding: Sizes = 0,
    **more: Any,
) -> str:
    assert more.get("dilation", 1) == 1 and not more.get("ceil_mode")
    layout = {"strides": _pair(stride or size), "pads": 2 * _pair(padding)}
    return g.add("MaxPool", x, kernel_shape=_pair(size), **layout)


def _batch_norm(g: Graph, out: Tensor, x: Tensor, mean: Tensor, var: Tensor, **more: Any) -> str:
    assert not more["training"]
    operands = x, more["weight"], more["bias"], mean, var
    return g.add("BatchNormalization", *operands, epsilon=more["eps"])


def _linear(g: Graph, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    product = g.add("MatMul", x, weight.T)
    return product if bias is None else g.add("Add", product, bias)


def _normalize(g: Graph, _: Tensor, x: Tensor, p: float, dim: int, eps: float, out: None) -> str:
    assert p == 2
    return g.add("Div", x, g.add("Max", g.add("ReduceL2", x, [dim]), eps))


RULES: dict[str, Rule] = {
    **{name: _plain(name.title()) for name in ("add", "sub", "mul", "div", "neg", "abs", "pow")},
    **{name: _plain(name.title()) for name in ("sqrt", "log", "exp", "tanh", "sigmoid", "relu")},
    **dict.fromkeys(("flatten", "unflatten", "unsqueeze", "squeeze"), _reshape),
    **dict.fromkeys(("contiguous", "dropout", "empty_like"), _unchanged),
    "matmul": _plain("MatMul"),
    "rsub": lambda g, out, x, y: g.add("Sub", y, x),
    "square": lambda g, out, x: g.add("Mul", x, x),
    "rsqrt": lambda g, out, x: g.add("Reciprocal", g.add("Sqrt", x)),
    "elu": lambda g, out, x, alpha, inplace: g.add("Elu", x, alpha=float(alpha)),
    "mean": _reduction("ReduceMean"),
    "sum": _reduction("ReduceSum"),
    "amax": _reduction("ReduceMax"),
    "cat": lambda g, out, xs, dim: g.add("Concat", *(x for x in xs if x.numel()), axis=dim),
    "permute": lambda g, out, x, *order: g.add("Transpose", x, perm=order),
    "transpose": _transpose,
    "mT": _transpose,
    "getitem": _index,
    "split": _split,
    "roll": _roll,
    "unfold": _unfold,
    "pad": _pad,
    "index_add": _index_add,
    "index_copy": _index_copy,
    "conv2d": _convolution,
    "max_pool2d": _max_pool,
    "batch_norm": _batch_norm,
    "linear": _linear,
    "normalize": _normalize,
}
