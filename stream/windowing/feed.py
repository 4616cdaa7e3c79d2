"""One recording of one stream: which chunks are new, which are repeats, and when it restarts."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.windowing.routes import RATE_TOLERANCE, Route
from physiostream.stream.windowing.track import Track, shape_of

HEAD_BYTES = 512
MAX_JUMP_SECONDS = 86_400


class Feed(msgspec.Struct, array_like=True, gc=False):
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
    """The times that belong to the recordings before the last restart."""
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

    def successor(self, chunk: Chunk, *, base: int) -> "Feed":
        """The recording that `chunk` begins, under a derived name."""
        count = self.restarts + 1
        feed = Feed(self.stream, self.name, f"{self.name}~{count}", chunk.layout, count, base)
        earliest = self.superseded[0] if self.superseded else self.began
        if earliest is not None and chunk.time is not None:
            feed.superseded = (earliest, chunk.time)
        if base:
            feed.head = self.head
        return feed

    def fit_tracks(self, routes: Sequence[Route]) -> None:
        """Give each route a track. No window may mix the samples of different channels."""
        for route in routes:
            track = self.tracks.get(route.name)
            if track is None:
                self.tracks[route.name] = Track(route.signal, shape_of(route.grid.task))
            elif track.signal != route.signal:
                track.signal = route.signal
                track.forget()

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
