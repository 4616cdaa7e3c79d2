"""Lets a windower take many small chunks as one.

Most messages just follow their stream's last one, and complete no window. Their samples are set
aside undecoded, and pushed together before anything can depend on them.
"""

from functools import lru_cache

import msgspec

from physiostream.stream.messages.chunk import (
    HEADER_BYTES,
    MAGIC,
    MAX_SECONDS,
    MAX_TIME,
    Chunk,
    Layout,
    unpack_place,
)
from physiostream.stream.windowing.windower import Windower

# Of a stream's messages, whose unused channels no quota counts.
_MOST_BYTES = 16_384


class _Form(msgspec.Struct, gc=False):
    """All that a run of binary chunks has in common."""

    recording: str
    layout: Layout
    head: bytes
    names: bytes
    data_at: int
    width: int
    timed: bool


# Streams that share one find it in the CPU's cache.
_form = lru_cache(maxsize=256)(_Form)


class _Gathering(msgspec.Struct, gc=False):
    stream: str
    form: _Form
    parts: list[bytes]
    next: int
    due: int = 0
    """The windower must see the chunk that reaches this index."""
    until: float = 0.0
    """After this, the windower would take the recording for idle."""
    time: float = 0.0
    now: float = 0.0
    """Of the latest part, like `time`."""


class Gatherer:
    def __init__(self, windower: Windower) -> None:
        self._windower = windower
        self._gatherings: dict[bytes | None, _Gathering] = {}

    def gather(self, key: bytes | None, value: bytes, now: float, offset: int) -> bool:
        """Take a message that follows its stream's last. Before any other, push what is held."""
        if now >= self._windower.next_sweep:
            self.sweep(now)
        if (held := self._gatherings.get(key)) is None:
            return False
        form, size = held.form, len(value)
        if form.data_at < size < _MOST_BYTES and value.startswith(form.names, HEADER_BYTES):
            head, index, time = unpack_place(value)
            if (
                index == held.next
                and head == form.head
                and not (size - form.data_at) % form.width
                and (-MAX_TIME < time < MAX_TIME if form.timed else time != time)
                and now <= held.until
            ):
                held.parts.append(value[form.data_at :])
                held.next = index = index + (size - form.data_at) // form.width
                held.time, held.now = time, now
                if index >= held.due or len(held.parts) * size >= _MOST_BYTES:
                    self._release(held, offset)
                    self._open(key, held)
                return True
        self._release(self._gatherings.pop(key))
        return False

    def follow(self, key: bytes | None, stream: str, chunk: Chunk, value: bytes) -> None:
        """Gather what comes after this chunk, which the windower has just taken."""
        if value[:2] == MAGIC and len(value) < _MOST_BYTES and not chunk.end:
            at, width = len(value) - len(chunk.data), 4 * len(chunk.layout.channels)
            shared = unpack_place(value)[0], value[HEADER_BYTES:at], at, width
            form = _form(chunk.recording, chunk.layout, *shared, chunk.time is not None)
            self._open(key, _Gathering(stream, form, [], chunk.index + chunk.length))

    def sweep(self, now: float) -> None:
        if now >= self._windower.next_sweep:
            for key in [key for key, held in self._gatherings.items() if now > held.until]:
                self._release(self._gatherings.pop(key))
            self._windower.sweep(now)

    def settle(self) -> None:
        """Bring the windower's state up to date. This completes no window."""
        for held in self._gatherings.values():
            self._release(held)

    def _open(self, key: bytes | None, held: _Gathering) -> None:
        room = self._windower.room(held.stream, held.form.recording, held.next)
        if room and room[0] < MAX_SECONDS * held.form.layout.rate:
            held.due, held.until = room
            self._gatherings[key] = held
        else:
            self._gatherings.pop(key, None)

    def _release(self, held: _Gathering, offset: int = 0) -> None:
        """`offset` is that of the last part, if it completes a window."""
        if held.parts:
            form, push, at = held.form, self._windower.push, (held.now, offset)
            # The last goes alone, since a later chunk is judged by its index and time.
            last = held.parts.pop()
            index, time = held.next - len(last) // form.width, held.time if form.timed else None
            if earlier := b"".join(held.parts):
                first = index - len(earlier) // form.width
                push(held.stream, Chunk(form.layout, earlier, first, form.recording), *at)
                held.parts.clear()
            push(held.stream, Chunk(form.layout, last, index, form.recording, time), *at)
