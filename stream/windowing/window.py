"""What windowing hands to labelling."""

import msgspec

from physiostream.stream.windowing.grid import Grid


class Window(msgspec.Struct, gc=False):
    """A window's raw samples. One that is mostly missing has none, nor has a run of `count`."""

    stream: str
    recording: str
    grid: Grid
    channels: tuple[str, ...]
    """The names of its channels, as they were sent."""
    number: int
    count: int
    raw: bytes
    coverage: float
    origin: float | None
    """The Unix time of the recording's sample 0."""
    offset: int = 0
    """Of the chunk that completed it."""
    received: float = 0.0
    """When the broker took that chunk."""


class TrackEnd(msgspec.Struct, gc=False):
    """Any later window of this track does not follow on from the earlier ones."""

    stream: str
    recording: str
    task: str
