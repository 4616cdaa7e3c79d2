"""Where a subscriber is. The client keeps it, so that it may come back to any gateway."""

import base64
import zlib
from typing import Annotated, TypeAlias

import msgspec

from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.messages.records import Event, Label
from physiostream.web.gateway.limits import Refusal

Shelf: TypeAlias = tuple[str, int]
"""A topic without its prefix, and a partition."""

_VERSION = 1
_TRACKS = 8
_Number: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Few = msgspec.Meta(max_length=4 * _TRACKS)


class _SavedCursor(msgspec.Struct, array_like=True):
    version: int
    next: Annotated[list[tuple[str, Annotated[int, msgspec.Meta(ge=0, lt=2**31)], _Number]], _Few]
    marks: Annotated[list[tuple[_Number, _Number, float | None]], _Few]


class Cursor:
    """The next offsets, and the last windows sent, since a worker may publish one again."""

    def __init__(self, text: str | None = None) -> None:
        self.next: dict[Shelf, int] = {}
        self._repeats = Repeats(_TRACKS)
        if text:
            try:
                packed = base64.urlsafe_b64decode(text + "==")
                saved = msgspec.msgpack.decode(packed, type=_SavedCursor)
            except (ValueError, msgspec.DecodeError):
                saved = None
            if not saved or saved.version != _VERSION:
                raise Refusal(400, "that is not an id or cursor that a gateway gave: leave it out")
            self.next = {(topic, partition): offset for topic, partition, offset in saved.next}
            self._repeats.marks.update(
                (track, (window, time)) for track, window, time in saved.marks
            )

    def __str__(self) -> str:
        offsets = [(*shelf, offset) for shelf, offset in self.next.items()]
        marks = [(track, *mark) for track, mark in self._repeats.marks.items()]
        packed = msgspec.msgpack.encode((_VERSION, offsets, marks))
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")

    def is_repeat(self, shelf: Shelf, record: Label | Event) -> bool:
        track = zlib.crc32(msgspec.msgpack.encode((shelf, record.recording, record.task)))
        return self._repeats.repeats_track(track, record)
