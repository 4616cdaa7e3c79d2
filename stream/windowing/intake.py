"""What has arrived of one recording: which chunks are new or repeated, and when it restarts."""

from typing import Literal

import msgspec

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.windowing.routes import RATE_TOLERANCE
from physiostream.stream.windowing.track import Track

HEAD_BYTES = 512
MAX_JUMP_SECONDS = 86_400


class Intake(msgspec.Struct, gc=False):
    stream: str
    name: str
    """The recording as the chunks name it."""
    recording: str
    """The recording as the labels name it: `name`, then `name~1` after a restart, and so on."""
    layout: Layout
    restarts: int = 0
    base: int = 0
    """The device's index of this recording's sample 0."""
    next: int = -1
    """The device's index just past the last sample seen."""
    last_index: int = 0
    last_time: float | None = None
    """The first sample's index and time, of the latest chunk."""
    superseded: tuple[float, float] | None = None
    """Chunks stamped within these times belong to the recordings before the last restart."""
    began: float | None = None
    head: bytes = b""
    """The first samples, to tell a restart from a repeat."""
    seen: float = 0.0
    """The log's time at the latest chunk."""
    weight: int = 0
    tracks: dict[str, Track] = msgspec.field(default_factory=dict)

    def judge(self, chunk: Chunk) -> Literal["continues", "stale", "restarts", "changes rate"]:
        """Say what a chunk means that does not simply follow the one before."""
        time, rate = chunk.time, self.layout.rate
        if self.predates_restart(chunk):
            return "stale"
        elapsed = None if time is None or self.last_time is None else time - self.last_time
        advance = (chunk.index - self.last_index) / rate
        # The extra second keeps jitter in the time stamps from looking like a restart.
        if elapsed is not None and advance < 0 < elapsed and elapsed - advance > 1:
            return "restarts"
        if chunk.index == 0 and self._differs_from_head(chunk):
            return "restarts"
        if chunk.index < self.base:
            return "stale"
        if abs(chunk.layout.rate / rate - 1) > RATE_TOLERANCE:
            return "changes rate"
        if advance - (elapsed or 0) - (self.next - self.last_index) / rate > MAX_JUMP_SECONDS:
            raise UserError(
                "absurd index: it jumps over a day ahead, and `time` does not; "
                "start a new recording if that is meant"
            )
        return "continues"

    def predates_restart(self, chunk: Chunk) -> bool:
        span, time = self.superseded, chunk.time
        return span is not None and time is not None and span[0] <= time < span[1]

    def successor(self, chunk: Chunk, *, base: int) -> "Intake":
        """The recording that `chunk` begins, under a derived name."""
        count = self.restarts + 1
        intake = Intake(self.stream, self.name, f"{self.name}~{count}", chunk.layout, count, base)
        earliest = self.superseded[0] if self.superseded else self.began
        if earliest is not None and chunk.time is not None:
            intake.superseded = (earliest, chunk.time)
        if base:
            intake.head = self.head
        return intake

    def note(self, chunk: Chunk, width: int) -> None:
        """Take in where a chunk lies. `width` is the bytes in one sample of all its channels."""
        index, data = chunk.index, chunk.data
        if index < HEAD_BYTES and len(self.head) == index * width:
            self.head += data[: HEAD_BYTES - len(self.head)]
        if (stop := index + len(data) // width) > self.next:
            self.next = stop
            if chunk.time is not None or self.last_time is None:
                self.last_index, self.last_time = index, chunk.time

    @property
    def origin(self) -> float | None:
        """The Unix time of sample 0 by the latest chunk, so that labels follow clock drift."""
        if self.last_time is None:
            return None
        return self.last_time - (self.last_index - self.base) / self.layout.rate

    def _differs_from_head(self, chunk: Chunk) -> bool:
        if self.head:
            return not chunk.data.startswith(self.head[: len(chunk.data)])
        # The start was never seen. It may still arrive late, while the first window is open.
        return chunk.time is None and any(track.window for track in self.tracks.values())
