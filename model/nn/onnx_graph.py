"""An ONNX graph under construction, and its protobuf form.

The `onnx` package would write the same bytes, but importing it takes longer than labelling a
night. The field numbers are those of onnx.proto.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

Operand: TypeAlias = Tensor | str | float | Sequence[int]
"""A tensor, a value's name, a float32 scalar, or int64s."""
Attribute: TypeAlias = int | float | Sequence[int]

_IR_VERSION = 8
_OPSET = 18
_FLOAT32, _INT64 = 1, 7


class Graph:
    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        self._inputs = inputs
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []
        # Holding each tensor keeps its id from being used again.
        self._values = {id(tensor): (name, tensor) for name, tensor in inputs.items()}

    def varies(self, tensor: Tensor) -> bool:
        """Whether the tensor depends on an input. Any other is stored as a constant."""
        return id(tensor) in self._values

    def bind(self, tensor: Tensor, name: str) -> None:
        self._values[id(tensor)] = name, tensor

    def add(self, operator: str, *operands: Operand, **attributes: Attribute) -> str:
        """Add a node; return the name of its output."""
        output = f"{operator}{len(self._nodes)}"
        fields = [_field(1, self.name(operand)) for operand in operands]
        fields += [_field(2, output), _field(4, operator)]
        fields += [_field(5, _attribute(*item)) for item in attributes.items()]
        self._nodes.append(b"".join(fields))
        return output

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Tensor):
            array = np.array(operand, "<f4" if isinstance(operand, int | float) else "<i8")
        elif self.varies(operand):
            return self._values[id(operand)][0]
        else:
            array = operand.detach().numpy().astype("<i8" if operand.dtype == torch.long else "<f4")
        name = f"constant{len(self._constants)}"
        kind = _FLOAT32 if array.dtype.kind == "f" else _INT64
        fields = _each(1, array.shape), _field(2, kind), _field(8, name), _field(9, array.tobytes())
        self._constants.append(b"".join(fields))
        return name

    def serialise(self, outputs: Sequence[Tensor]) -> bytes:
        described = [_described(self.add("Identity", tensor), tensor) for tensor in outputs]
        inputs = [_described(*item) for item in self._inputs.items()]
        graph = _each(1, self._nodes) + _field(2, "network") + _each(5, self._constants)
        graph += _each(11, inputs) + _each(12, described)
        return _field(1, _IR_VERSION) + _field(7, graph) + _field(8, _field(2, _OPSET))


def _described(name: str, tensor: Tensor) -> bytes:
    dimensions = [_field(2, "batch"), *(_field(1, size) for size in tensor.shape[1:])]
    kind = _field(1, _FLOAT32) + _field(2, _each(1, dimensions))
    return _field(1, name) + _field(2, _field(1, kind))


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return _field(1, name) + _field(2, value) + _field(20, 1)
    if isinstance(value, int):
        return _field(1, name) + _field(3, value) + _field(20, 2)
    return _field(1, name) + _each(8, value) + _field(20, 7)


def _each(number: int, values: Sequence[int] | Sequence[bytes]) -> bytes:
    return b"".join(_field(number, value) for value in values)


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
