"""One recording on its way to Kafka."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from time import time as now
from typing import Self

from numpy.typing import ArrayLike

from physiostream.stream.messages.chunk import Chunk, Layout, interleave


class Publisher:
    """Numbers and stamps the samples of a new recording. A `with` block ends the recording."""

    def __init__(self, send: Callable[[Chunk], None], layout: Layout, name: str | None) -> None:
        self._send, self._layout = send, layout
        self.recording = name or f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
        self.index = 0
        """The index of the next sample. Add to it to mark samples as lost."""
        self._origin: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, samples: ArrayLike, *, time: float | None = None) -> None:
        """Send (channels, n) samples. `time` is the first one's Unix time.

        Without it, the first call's samples are taken to end now, and later ones to follow. What
        a worker would reject raises `UserError`, and changes nothing.
        """
        data = interleave(samples, len(self._layout.channels))
        chunk = Chunk(self._layout, data, self.index, self.recording)
        rate = self._layout.rate
        origin = self._origin if time is None else time - self.index / rate
        if origin is None:
            origin = now() - (self.index + chunk.length) / rate
        chunk.time = origin + self.index / rate
        self._send(chunk)
        self._origin = origin
        self.index += chunk.length

    def close(self) -> None:
        """End the recording, so that the worker frees its state now instead of in an hour."""
        if self._origin is not None:
            self._send(Chunk(self._layout, b"", self.index, self.recording, end=True))
