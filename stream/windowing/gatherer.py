"""Lets a windower take many small chunks as one.

Most messages just follow their stream's last one, and complete no window. Their samples are set
aside undecoded, and pushed together before anything can depend on them.
"""

import msgspec

from physiostream.stream.messages.chunk import (
    HEADER_BYTES,
    MAGIC,
    MAX_TIME,
    Chunk,
    Layout,
    unpack_place,
)
from physiostream.stream.windowing.windower import Windower

# Of a stream's messages, whose unused channels no quota counts.
_MOST_BYTES = 16_384
_LEAST_CHUNKS = 2


class _Gathering(msgspec.Struct, gc=False):
    stream: str
    recording: str
    layout: Layout
    head: bytes
    names: bytes
    """With `head`, the bytes that each of the messages must have."""
    timed: bool
    width: int
    next: int
    due: int
    """The windower must see the chunk that reaches this index."""
    until: float
    """After this, the windower would take the recording for idle."""
    parts: list[bytes]
    time: float = 0.0
    now: float = 0.0
    offset: int = 0
    """Of the latest part, like `time` and `now`."""


class Gatherer:
    def __init__(self, windower: Windower) -> None:
        self._windower = windower
        self._gatherings: dict[bytes | None, _Gathering] = {}

    def gather(self, key: bytes | None, value: bytes, now: float, offset: int) -> bool:
        """Set a message aside. If it needs more than that, push what is held, and say no."""
        if now >= self._windower.next_sweep:
            self.sweep(now)
        if (held := self._gatherings.get(key)) is None:
            return False
        if value.startswith(held.names, HEADER_BYTES):
            head, index, time = unpack_place(value)
            data = value[HEADER_BYTES + len(held.names) :]
            stop = index + len(data) // held.width
            if (
                held.next == index < stop < held.due
                and head == held.head
                and not len(data) % held.width
                and (-MAX_TIME < time < MAX_TIME if held.timed else time != time)
                and now <= held.until
                and len(held.parts) * len(value) + len(data) < _MOST_BYTES
            ):
                held.parts.append(data)
                held.next, held.time, held.now, held.offset = stop, time, now, offset
                return True
        self._release(self._gatherings.pop(key))
        return False

    def follow(self, key: bytes | None, stream: str, chunk: Chunk, value: bytes) -> None:
        """Gather what comes after this chunk, which the windower has just taken."""
        if value[:2] == MAGIC and (room := self._windower.room(stream, chunk.recording)):
            index, due, until = room
            width = 4 * len(chunk.layout.channels)
            length = len(chunk.data) // width
            if index == chunk.index + length and due > index + _LEAST_CHUNKS * length > index:
                form = unpack_place(value)[0], value[HEADER_BYTES : -len(chunk.data)]
                timed = chunk.time is not None
                self._gatherings[key] = _Gathering(
                    stream,
                    chunk.recording,
                    chunk.layout,
                    *form,
                    timed,
                    width,
                    index,
                    due,
                    until,
                    [],
                )

    def sweep(self, now: float) -> None:
        if now >= self._windower.next_sweep:
            for key in [key for key, held in self._gatherings.items() if now > held.until]:
                self._release(self._gatherings.pop(key))
            self._windower.sweep(now)

    def settle(self) -> None:
        """Bring the windower's state up to date. This completes no window."""
        for held in self._gatherings.values():
            self._release(held)

    def _release(self, held: _Gathering) -> None:
        if held.parts:
            # The last goes alone, since a later chunk is judged by its index and time.
            last, earlier = held.parts.pop(), b"".join(held.parts)
            layout, name, push = held.layout, held.recording, self._windower.push
            index, time = held.next - len(last) // held.width, held.time if held.timed else None
            if earlier:
                first = index - len(earlier) // held.width
                push(held.stream, Chunk(layout, earlier, first, name), held.now, held.offset)
            push(held.stream, Chunk(layout, last, index, name, time), held.now, held.offset)
            held.parts.clear()
