"""Finds a recording's samples in Kafka, from where its labels say that they came."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from confluent_kafka import Message

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.reader import Reader, offset_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import Chunk, decode_chunk
from physiostream.stream.messages.records import Label, RecordingState
from physiostream.stream.messages.source import Source
from physiostream.web.monitor.samples import Piece, Placer, Samples

Trace: TypeAlias = dict[str, Any] | str
"""Samples to draw, or why there are none."""

MIN_TRACE_SECONDS = 10.0
# In records of a partition: how far to read for a spectrogram, and to either side of a window.
_WHOLE, _BEFORE, _AFTER = 5_000_000, 1_000_000, 20_000
_FIRST_SLAB, _LARGEST_SLAB, _SLAB_AFTER = 256, 32_768, 2000
_NO_SOURCE = "This label does not say where its samples are: an earlier release made it."
_UNREPORTED = "Waiting for a worker to report where this recording's samples are…"
_DELETED = "Kafka has deleted these samples: they are past its retention."


class Published(NamedTuple):
    label: Label
    source: Source | None
    published: float


class RecordedChunks:
    def __init__(
        self, kafka: Kafka, topic: str, task: Task | None, state: Callable[[], RecordingState]
    ) -> None:
        self._topic, self._kind, self._task, self._state = kafka.topic(topic), topic, task, state
        self._key = state().stream.encode()
        self._lock, self._samples, self._rate = threading.Lock(), Samples(), 0.0
        self._reading = True

    def follow(
        self, ahead: Reader, back: Reader, last: Published, is_whole: Callable[[], bool]
    ) -> Iterator[bool]:
        """Keep up with new chunks, and meanwhile read back. Yield whether there is more to do."""
        assert last.source
        live, early, near = self._placer(last.label), self._placer(last.label), last.label.end
        past = self._earlier(back, last.source, early, near, _WHOLE)
        ahead.follow(self._topic, {last.source.partition: last.source.offset})
        while True:
            earlier = None if self._samples.full else next(past, None)
            self._reading, messages = earlier is not None, []
            if not is_whole():
                messages = ahead.poll(0 if self._reading else 0.1)
            later = live.pieces(self._own(messages), near, last=False)
            with self._lock:
                self._samples.add(earlier or [], earlier=True)
                self._samples.add(later)
                self._rate = early.rate or live.rate
            near = later[-1].stop / live.rate if later else near
            yield self._reading or not is_whole()

    def latest(self, last: Published | None) -> Trace:
        if not (last and last.source):
            return _NO_SOURCE if last else "No window is whole yet."
        with self._lock:
            if self._rate:
                span = max(MIN_TRACE_SECONDS, _length(last.label, self._task))
                end = max(span, self._samples.stop / self._rate)
                if trace := self._samples.trace(self._rate, end - span, end):
                    return trace
        return "Reading samples…" if self._reading else _DELETED

    def spectrogram(self, start: float, end: float) -> dict[str, Any] | None:
        with self._lock:
            return self._samples.spectrogram(self._rate, start, end)

    def around(self, reader: Reader, record: Published) -> Trace:
        """Return the samples that the model read, and some either side of a short window."""
        label, source, _ = record
        if not label.coverage:
            return "No samples came for this time."
        if source is None:
            return _NO_SOURCE
        # A report that comes during the search says nothing of what the search could find.
        state = self._state()
        if "~" in label.recording and not state.samples:
            return _UNREPORTED
        length, placer, samples = label.end - label.start, self._placer(label), Samples()
        start = max(0, label.start - max(0, MIN_TRACE_SECONDS - length) / 2)
        end = start + max(MIN_TRACE_SECONDS, length)
        for pieces in self._earlier(reader, source, placer, label.end, _BEFORE):
            samples.add(pieces, earlier=True)
            # A window's chunks may come in any order, but not before those of the window before.
            if samples.full or any(each.stop <= (start - length) * placer.rate for each in pieces):
                break
        after = reader.held(self._topic, source.partition)
        after = range(max(after.start, source.offset), after.stop)[: _AFTER * (end > label.end)]
        chunks: list[tuple[int, Chunk]] = []
        while after and samples.stop < end * placer.rate:
            messages = reader.read(self._topic, source.partition, after[:_SLAB_AFTER])
            chunks = [*chunks[-1:], *self._own(messages)]
            samples.add(placer.pieces(chunks, label.end))
            after = after[_SLAB_AFTER:]
        stop = math.floor(label.end * placer.rate + 1e-4)
        trace = samples.trace(placer.rate, start, end, (stop, source.offset))
        # Until a report reaches this window, it may not tell of a wrap before it.
        return trace or (
            _DELETED if state.samples and state.windows > label.window else _UNREPORTED
        )

    def _earlier(
        self, reader: Reader, source: Source, placer: Placer, near: float, most: int
    ) -> Iterator[list[Piece]]:
        """Yield the pieces up to a window's last chunk, a slab at a time and the latest first."""
        held, first = reader.held(self._topic, source.partition), self._state().samples
        # Before the recording's own first chunk lie those of another with the same name.
        begins = first.offset or 0 if first and first.partition == source.partition else 0
        left = range(max(held.start, begins), min(held.stop, source.offset + 1))[-most:]
        size, chunks = _FIRST_SLAB, list[tuple[int, Chunk]]()
        while left:
            messages = reader.read(self._topic, source.partition, left[-size:])
            # Slabs share a chunk, since stamped samples are interpolated from one to the next.
            chunks = [*self._own(messages), *chunks[:1]]
            pieces = placer.pieces(chunks, near, back=True)
            near = pieces[0].start / placer.rate if pieces else near
            yield pieces
            left, size = left[:-size], min(4 * size, _LARGEST_SLAB)

    def _placer(self, label: Label) -> Placer:
        origin = None if label.time is None else label.time - label.end
        return Placer(self._state(), self._task, self._kind, origin)

    def _own(self, messages: Iterable[Message]) -> Iterator[tuple[int, Chunk]]:
        for message in messages:
            if message.key() == self._key:
                with suppress(UserError):
                    yield offset_of(message), decode_chunk(message.value() or b"")


def _length(label: Label, task: Task | None) -> float:
    return task.window_seconds if task else (label.end - label.start) / label.windows
