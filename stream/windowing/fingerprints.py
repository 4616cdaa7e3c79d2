"""A few hundred bytes by which a recording knows its own samples again, however they are chunked.

Each mark is a checksum of the sample at a fixed index. They lie closest near the start, which is
where a device that has rebooted goes on.
"""

from bisect import bisect_left
from typing import NamedTuple
from zlib import crc32

from physiostream.stream.messages.chunk import Chunk

PLACES = [*range(0, 256, 32), *(step << shift for shift in range(5, 43) for step in range(8, 16))]
_UNSEEN, _UNMARKED = b"\0\0", b"\0\1"


class Likeness(NamedTuple):
    """Of the marks that a chunk covers, how many it matches, does not match, and finds empty."""

    same: int
    other: int
    unseen: int


def mark(marks: bytearray, chunk: Chunk) -> None:
    slot, checksums = _checksums(chunk)
    if len(marks) < 2 * slot:
        marks += bytes(2 * slot - len(marks))
    marks[2 * slot : 2 * slot + len(checksums)] = checksums


def unmarked(stop: int) -> bytearray:
    """Return the marks of samples that were seen up to `stop`, and of which nothing is known."""
    return bytearray(_UNMARKED * bisect_left(PLACES, stop))


def compare(marks: bytearray, chunk: Chunk, stop: int) -> Likeness:
    """Set a chunk against the marks of a recording that has reached `stop`."""
    same = other = unseen = 0
    first, checksums = _checksums(chunk)
    for at in range(0, min(len(checksums), 2 * (bisect_left(PLACES, stop) - first)), 2):
        held, checksum = marks[2 * first + at :][:2] or _UNSEEN, checksums[at : at + 2]
        if held != _UNMARKED:
            same += held == checksum
            unseen += held == _UNSEEN
            other += held not in (checksum, _UNSEEN)
    return Likeness(same, other, unseen)


def _checksums(chunk: Chunk) -> tuple[int, bytes]:
    """Return the first mark that lies in a chunk, and two bytes for each."""
    index, data, width = chunk.index, chunk.data, 4 * len(chunk.layout.channels)
    first = slot = bisect_left(PLACES, index)
    checksums = b""
    while (at := (PLACES[slot] - index) * width) < len(data):
        checksums += (crc32(data[at : at + width]) % 65_534 + 2).to_bytes(2)
        slot += 1
    return first, checksums
