"""A label's Kafka header: where and when its window's last chunk came.

It is no part of the label, which depends on the samples alone.
"""

import struct
from typing import Any, NamedTuple

HEADER = "source"
VERSION = 1
_FORM = struct.Struct("<BiqdB")


class Source(NamedTuple):
    partition: int
    offset: int
    received: float
    """When the broker took the chunk."""
    correctable: bool
    """Whether the window reached the model."""


def source_header(partition: int, offset: int, received: float, correctable: bool) -> list[Any]:
    return [(HEADER, _FORM.pack(VERSION, partition, offset, received, correctable))]


def source_in(headers: Any) -> Source | None:
    for name, value in headers or ():
        if name == HEADER and len(value or b"") == _FORM.size and value[0] == VERSION:
            return Source(*_FORM.unpack(value)[1:])
    return None
