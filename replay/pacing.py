"""Play recordings as live feeds: in real time, faster, or flat out."""

import heapq
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.stream.messages.chunk import Chunk

CHUNK_WALL_SECONDS = 0.1
"""How often a paced feed sends, whatever its speed."""


class Sender(Protocol):
    def send(self, stream: str, chunk: Chunk, *, topic: str) -> None: ...

    def flush(self) -> None: ...


def new_run() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"


@dataclass(frozen=True, eq=False)
class Feed:
    """One playing of a recording, to one stream or to several copies."""

    stream: str
    recording: Recording
    task: Task
    copies: int = 1
    run: str = field(default_factory=new_run)

    @property
    def streams(self) -> list[str]:
        numbered = [f"{self.stream}-{number + 1}" for number in range(self.copies)]
        return numbered if self.copies > 1 else [self.stream]

    @property
    def name(self) -> str:
        """The recording's name in Kafka. It is new each time, or a worker would see repeats."""
        return f"{self.recording.short_name}.{self.run}"


def play(
    client: Sender,
    feeds: Iterable[Feed],
    *,
    speed: float = 1,
    now: bool = False,
    chunk_seconds: float | None = None,
    stop: threading.Event | None = None,
    on_send: Callable[[Feed, Chunk], None] | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Send each chunk once its last sample is due; `math.inf` is flat out.

    Feeds play side by side, except that those of one stream follow each other. With `now`, the
    first sample is stamped with the present and not the file's time. Setting `stop` ends every
    open recording where it stands.
    """
    stop = stop or threading.Event()
    seconds = chunk_seconds or (None if math.isinf(speed) else CHUNK_WALL_SECONDS * speed)
    by_stream: dict[str, list[Feed]] = {}
    for feed in feeds:
        by_stream.setdefault(feed.stream, []).append(feed)
    origin = time.time() if now else None
    queues = [_in_turn(turns, seconds, origin) for turns in by_stream.values()]
    began = clock()
    latest: dict[Feed, Chunk] = {}
    for due, feed, streams, chunk in heapq.merge(*queues, key=lambda entry: entry[0]):
        wait = began + due / speed - clock()
        if stop.wait(wait) if wait > 0 else stop.is_set():
            break
        if on_send:
            on_send(feed, chunk)
        for stream in streams:
            client.send(stream, chunk, topic=feed.task.topic)
        latest[feed] = chunk
    for feed, last in latest.items():
        for stream in () if last.end else feed.streams:
            closing = Chunk(last.layout, b"", last.index + last.length, last.recording, end=True)
            client.send(stream, closing, topic=feed.task.topic)
    client.flush()


def _in_turn(
    feeds: Sequence[Feed], seconds: float | None, origin: float | None
) -> Iterator[tuple[float, Feed, list[str], Chunk]]:
    """Yield the chunks of one stream, each with the second of signal at which it is whole."""
    elapsed = 0.0
    for feed in feeds:
        rate, streams = feed.recording.rate, feed.streams
        for chunk in feed.recording.chunks(feed.task, seconds=seconds, recording=feed.name):
            if origin is not None:
                chunk.time = origin + elapsed + chunk.index / rate
            yield elapsed + (chunk.index + chunk.length) / rate, feed, streams, chunk
        elapsed += feed.recording.seconds
