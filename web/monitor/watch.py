"""Reads one recording from Kafka while someone looks at it."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any

import msgspec
from confluent_kafka import Message

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.reader import Reader, decoded, offset_of, time_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.tail import Tail
from physiostream.stream.messages.records import (
    VERSION,
    Correction,
    Label,
    RecordingState,
    Rejection,
)
from physiostream.stream.messages.source import source_in
from physiostream.stream.signals.kinds import kinds
from physiostream.web.monitor.chunks import Published, RecordedChunks, Trace
from physiostream.web.monitor.corrections import SentCorrections
from physiostream.web.monitor.follow import FETCH_WAIT_MS
from physiostream.web.monitor.review import Review
from physiostream.web.monitor.row import Row

IDLE_SECONDS = 10.0
CORRECTABLE_SECONDS = 3600
# How far back to read, in records of a partition.
_UNREPORTED_BACK, _FEEDBACK_BACK = 1_000_000, 100_000

_labels, _corrections, _rejections = map(msgspec.json.Decoder, (Label, Correction, Rejection))


class Watch:
    """Its threads end when no page has asked for a while, or when Kafka fails."""

    def __init__(self, kafka: Kafka, row: Row, recording: str, task: Task | None) -> None:
        self._kafka, self._row, self._recording = kafka, row, recording
        self._key = row.stream.encode()
        self._connect = partial(Reader, kafka, wait_ms=FETCH_WAIT_MS)
        state, usual = self._state, task.topic if task else next(iter(kinds()))
        topic = state.samples.topic.removeprefix(kafka.prefix) if state.samples else usual
        self._labels = (
            kafka.topic("labels"),
            state.labels.partition if state.labels else row.partition,
        )
        self.lock = threading.Lock()
        """Guards `review` and `corrections`."""
        self.review, self.corrections = Review(task, topic), SentCorrections()
        self.chunks = RecordedChunks(kafka, topic, task, lambda: self._state)
        self.asked, self.loading = time.monotonic(), True
        self.stopping = threading.Event()
        self._last: Published | None = None
        self._asking, self._reader = threading.Lock(), self._connect()
        self._held = lru_cache(maxsize=8)(self._read_window)
        jobs = self._follow_labels, self._follow_samples, self._follow_feedback
        self._threads = [
            threading.Thread(target=self._run, args=(job,), name="monitor-watch", daemon=True)
            for job in jobs
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join()
        with self._asking:
            self._reader.close()

    def window(self, number: int | None, now: float) -> dict[str, Any]:
        """Return one window in full, with its samples: the latest, unless one is named."""
        with self.lock:
            found = None if number is None else self.review.offset_of(number, self.loading)
        if found is not None:
            with self._asking:
                # Where a window's samples lie is not settled until a worker has reported it.
                state = self._state
                record, trace = self._held(found, state.rate, state.first_index, state.counter)
        elif self.loading or number is not None:
            # While history is being read, its latest window is not the recording's.
            record, trace = None, "Reading labels…"
        else:
            record, trace = self._last, self.chunks.latest(self._last)
        return {
            "label": record and record.label,
            "uncorrectable": record and _why_not_correctable(record, now),
            "trace" if isinstance(trace, dict) else "noTrace": trace,
        }

    @property
    def _state(self) -> RecordingState:
        row = self._row
        return row.recordings.get(self._recording) or RecordingState(
            stream=row.stream, recording=self._recording, task=row.task, last_seen=0, dropped={}
        )

    @property
    def _is_whole(self) -> bool:
        """Whether the recording has closed, and all of its labels have been read."""
        state, last, row = self._state, self.review.latest, self._row
        phase = row.phase if row.recording == self._recording else state.state
        return phase not in (None, "open") and bool(
            last and last.window + last.windows >= state.windows
        )

    def _wanted(self, wait: float = 0) -> bool:
        return not self.stopping.wait(wait) and time.monotonic() - self.asked < IDLE_SECONDS

    def _run(self, job: Callable[[], None]) -> None:
        # The ward's thread tells of a broker that is away, and the next request starts anew.
        with suppress(OSError, UserError):
            job()
        self.stopping.set()

    def _follow_labels(self) -> None:
        (topic, partition), bookmark = self._labels, self._state.labels
        with self._connect() as reader:
            if bookmark:
                offsets = reader.since(topic, partition, bookmark.time - 1)
            else:
                offsets = reader.held(topic, partition)[-_UNREPORTED_BACK:]
            reader.follow(topic, {partition: offsets.start})
            while self._wanted(0.2 * self._is_whole):
                if not self._is_whole:
                    self._take_labels(
                        [each for each in reader.poll(0.1) if each.key() == self._key]
                    )
                self.loading &= not (self._is_whole or reader.caught_up(topic))

    def _take_labels(self, messages: list[Message]) -> None:
        wanted, last = (self._recording, self._row.task, VERSION), None
        with self.lock:
            for message in messages:
                label = decoded(message, _labels)
                if label and (label.recording, label.task, label.version) == wanted:
                    last = message if self.review.add(label, offset_of(message)) else last
        self._last = self._last if last is None else _published(last)

    def _read_window(self, offset: int, *_placing: object) -> tuple[Published | None, Trace]:
        # A reader reads one range at a time, so this one ends before the samples are read.
        for message in list(self._reader.read(*self._labels, range(offset, offset + 1))):
            record = _published(message)
            return record, self.chunks.around(self._reader, record)
        return None, "Kafka has deleted this window's label."

    def _follow_samples(self) -> None:
        while self.loading or not (self._last and self._last.source):
            if not self._wanted(0.02):
                return
        with self._connect() as ahead, self._connect() as back:
            for busy in self.chunks.follow(ahead, back, self._last, lambda: self._is_whole):
                if not self._wanted(0 if busy else 0.2):
                    return

    def _follow_feedback(self) -> None:
        feedback, rejected = map(self._kafka.topic, ("feedback", "rejected"))
        back = dict.fromkeys((feedback, rejected), _FEEDBACK_BACK)
        with closing(Tail(self._connect, back, look_seconds=1)) as tail:
            while self._wanted():
                for message in (each for each in tail.poll(0.1) if each.key() == self._key):
                    with self.lock:
                        self._take_feedback(message, feedback)

    def _take_feedback(self, message: Message, feedback: str) -> None:
        if message.topic() != feedback:
            if (refusal := decoded(message, _rejections)) and refusal.topic == feedback:
                self.corrections.refuse((refusal.partition, refusal.offset), refusal.reason)
        elif (sent := decoded(message, _corrections)) and sent.task == self._row.task:
            self.corrections.add(
                (message.partition() or 0, offset_of(message)), time_of(message), sent
            )


def _published(message: Message) -> Published:
    label = _labels.decode(message.value() or b"")
    label.embedding = None
    return Published(label, source_in(message.headers()), time_of(message))


def _why_not_correctable(record: Published, now: float) -> str | None:
    label, source, published = record
    if not (source.correctable if source else label.label):
        return "The model never read this window, so it cannot be corrected."
    if now - published > CORRECTABLE_SECONDS:
        return "This window is over an hour old, so it can no longer be corrected."
    return None
