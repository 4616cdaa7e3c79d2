"""A few hundred bytes by which a recording knows its own samples again, however they are chunked.

Each mark is a checksum of the sample at a fixed index. They lie closest near the start, which is
where a device that has rebooted goes on.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from physiostream.stream.messages.chunk import Chunk

_PLACES = [*range(0, 512, 16), *(step << shift for shift in range(5, 42) for step in range(16, 32))]
_UNSEEN, _UNMARKED = b"\0\0", b"\0\1"


class Likeness(NamedTuple):
    """Of the marks that a chunk covers, how many it matches, does not match, and finds empty."""

    same: int
    other: int
    unseen: int


def mark(marks: bytearray, chunk: Chunk) -> int:
    """Note a chunk's samples in `marks`; return the index of the next mark."""
    for at, checksum in _checksums(chunk):
        marks += bytes(max(0, at - len(marks)))
        marks[at : at + 2] = checksum
    return _PLACES[bisect_left(_PLACES, chunk.index + chunk.length)]


def unmarked(stop: int) -> bytearray:
    """Return the marks of samples that were seen up to `stop`, and of which nothing is known."""
    return bytearray(_UNMARKED * bisect_left(_PLACES, stop))


def compare(marks: bytearray, chunk: Chunk, stop: int) -> Likeness:
    """Set a chunk against the marks of a recording that has reached `stop`."""
    same = other = unseen = 0
    for at, checksum in _checksums(chunk):
        held = marks[at : at + 2] or _UNSEEN
        if _PLACES[at // 2] < stop and held != _UNMARKED:
            same += held == checksum
            unseen += held == _UNSEEN
            other += held not in (checksum, _UNSEEN)
    return Likeness(same, other, unseen)


def _checksums(chunk: Chunk) -> Iterator[tuple[int, bytes]]:
    first, data, width = chunk.index, chunk.data, 4 * len(chunk.layout.channels)
    for slot in range(bisect_left(_PLACES, first), bisect_left(_PLACES, first + chunk.length)):
        at = (_PLACES[slot] - first) * width
        yield 2 * slot, (crc32(data[at : at + width]) % 65_534 + 2).to_bytes(2)
