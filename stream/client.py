"""Publish chunks and corrections; subscribe to labels, events and rejections."""

import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property, partial
from typing import Literal, Self, Unpack

import msgspec
from msgspec import structs
from numpy.typing import ArrayLike

from physiostream.model.errors import UserError
from physiostream.model.manifest import find_bundle, id_in, read_manifest, shipped_tasks
from physiostream.stream.kafka.embedded import Pacer
from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.publisher import Publisher
from physiostream.stream.kafka.reader import Reader, decoded
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.subscription import Following, Record, Subscription
from physiostream.stream.kafka.survey import Survey, recording_states, running_workers, survey
from physiostream.stream.kafka.topics import create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import (
    MAX_MESSAGE_BYTES,
    Chunk,
    Layout,
    checked,
    encode_binary,
    encode_json,
    stream_id,
)
from physiostream.stream.messages.edits import encode_edit, wipe
from physiostream.stream.messages.records import (
    VERSION,
    Correction,
    Event,
    Grant,
    Label,
    Rejection,
    Seen,
    token_key,
    track_id,
)
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.signals.units import topic_of
from physiostream.stream.windowing.routes import find_routes, served_tasks

Encoding = Literal["binary", "json"]
_LATEST_REJECTIONS = 10_000
_TOKEN_BYTES = 18
_grants = msgspec.json.Decoder(Grant)
_rejections = msgspec.json.Decoder(Rejection)


class Client:
    """A connection to a deployment. Use it in a `with` block, whose end waits for the broker."""

    def __init__(self, kafka: Kafka | str | None = None) -> None:
        self.kafka = Kafka(kafka) if isinstance(kafka, str) else kafka or Kafka()
        self.kafka.check()
        self._topics: dict[str, str] = {}
        self._cleanup = ExitStack()
        self._largest = 0

    @cached_property
    def _writer(self) -> Writer:
        """Made on first use: a client that only subscribes may have no right to a producer."""
        return Writer(self.kafka, linger_ms=1)

    @cached_property
    def _pacer(self) -> Pacer:
        return self._cleanup.enter_context(closing(Pacer(self.kafka, self._writer)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._cleanup:
            self.flush()

    def flush(self) -> None:
        """Wait until the broker has acknowledged all that was sent; raise if it refused any."""
        if "_writer" in vars(self):
            self._writer.flush()

    def publisher(
        self,
        stream: str,
        *,
        rate: float,
        unit: str | Sequence[str],
        channels: Sequence[str],
        tasks: Sequence[str] = (),
        recording: str | None = None,
        topic: str | None = None,
    ) -> Publisher:
        """Start a recording that counts its own samples. The units tell the topic."""
        nothing: ArrayLike = [[]] * (1 if isinstance(channels, str) else len(channels))
        empty = Chunk.of(nothing, index=0, rate=rate, unit=unit, channels=channels, tasks=tasks)
        stream_id(stream.encode())
        check = cache(partial(self._check_layout, empty.layout, topic))

        def send(chunk: Chunk) -> None:
            check()
            self.send(stream, checked(chunk), topic)

        return Publisher(send, empty.layout, recording)

    def send(
        self, stream: str, chunk: Chunk, topic: str | None = None, encoding: Encoding = "binary"
    ) -> None:
        """Queue a chunk. On the embedded broker this waits while the workers are far behind."""
        key = stream.encode()
        stream_id(key)
        value = encode_binary(chunk) if encoding == "binary" else encode_json(chunk)
        if len(value) > MAX_MESSAGE_BYTES:
            if chunk.length < 2:
                raise UserError(f"one sample and its header are over {MAX_MESSAGE_BYTES} bytes")
            for half in chunk.split(chunk.length // 2):
                self.send(stream, half, topic, encoding)
            return
        if topic not in (None, *kinds()):
            raise UserError(f"chunks go to {' or '.join(kinds())}, not {topic!r}")
        name = self._topic(topic or topic_of(chunk.layout.units))
        if self.kafka.embedded:
            self._pacer.make_room(name, key, len(value))
        self._largest = max(self._largest, len(value))
        self._writer.send(name, key, value)
        self._writer.check()

    def _has_room(self, size: int) -> bool:
        """Whether so many bytes of samples would surely be queued without a wait."""
        fits = not self.kafka.embedded and size < MAX_MESSAGE_BYTES
        return fits and self._writer.is_half_empty(self._largest)

    def correct(self, stream: str, correction: Correction, *, wait: float = 0) -> bool:
        """Send a correction, an undo or an erase.

        Return whether a worker accepted it within `wait` seconds; raise if one refused it.
        """
        key, topic = stream.encode(), self._topic("feedback")
        stream_id(key)
        rejected = self._topic("rejected")
        offset = self._writer.deliver(topic, key, msgspec.json.encode(correction))
        if wait <= 0:
            return False
        deadline = time.monotonic() + wait
        partition = murmur2_partition(key, self._writer.partitions(topic))
        place = topic, partition, offset
        with Reader(self.kafka, group=self.kafka.feedback_group) as reader:
            while reader.committed(topic, partition) <= offset:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.01)
            # A worker commits only after its refusal is written, so that is among the latest.
            number = murmur2_partition(key, self._writer.partitions(rejected))
            latest = reader.held(rejected, number)[-_LATEST_REJECTIONS:]
            for message in reader.read(rejected, number, latest):
                refusal = decoded(message, _rejections) if message.key() == key else None
                if refusal and (refusal.topic, refusal.partition, refusal.offset) == place:
                    raise UserError(refusal.reason)
        return True

    def labels(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> Subscription[Label]:
        """Follow the labels of one stream, or of all."""
        return self._follow("labels", Label, stream, **options)

    def events(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> Subscription[Event]:
        """Follow debounced changes of state."""
        return self._follow("events", Event, stream, **options)

    def rejections(
        self, stream: str | None = None, **options: Unpack[Following]
    ) -> Subscription[Rejection]:
        """Follow the chunks and corrections that could not be used."""
        return self._follow("rejected", Rejection, stream, **options)

    def status(self, stream: str | None = None) -> Survey:
        """Say which workers run, and what has arrived and was dropped of one stream or of all."""
        return survey(self.kafka, stream)

    def forget(self, stream: str) -> None:
        """Have the workers erase their state of a stream, and delete its recordings' records."""
        key, forget = stream.encode(), encode_edit(wipe("forget"))
        stream_id(key)
        for topic in map(self._topic, kinds()):
            for partition in range(self._writer.partitions(topic)):
                self._writer.send(topic, key, forget, partition)
        topic = self._topic("recordings")
        with Reader(self.kafka) as reader:
            for name, partition in recording_states(self.kafka, reader, stream):
                self._writer.send(topic, name, None, partition)
        self.revoke(stream)
        self.flush()

    def mark_seen(self, stream: str, task: str, until: float) -> None:
        """Tell every monitor that the stream's alarms up to that time have been seen."""
        seen = msgspec.json.encode(Seen(stream, task, until, VERSION))
        self._writer.deliver(self._topic("seen"), track_id(stream, "", task).encode(), seen)

    def token(self, stream: str, *, seconds: float | None = None) -> str:
        """Return a token that opens this stream at any gateway, for so long or until revoked."""
        stream_id(stream.encode())
        token = secrets.token_urlsafe(_TOKEN_BYTES).replace("-", "x").replace("_", "y")
        grant = Grant(stream, None if seconds is None else time.time() + seconds, VERSION)
        self._writer.deliver(self._topic("tokens"), token_key(token), msgspec.json.encode(grant))
        return token

    def revoke(self, stream: str, token: str | None = None) -> int:
        """Revoke one of a stream's tokens, or all; return how many there were."""
        topic = self.kafka.topic("tokens")
        with Reader(self.kafka) as reader:
            stored = reader.compacted(topic, b"" if token is None else token_key(token))
        own = [
            at
            for at, each in stored.items()
            if (g := decoded(each, _grants)) and g.stream == stream
        ]
        for key, partition in own:
            self._writer.send(topic, key, None, partition)
        self.flush()
        return len(own)

    def _follow(
        self, name: str, kind: type[Record], stream: str | None, **options: Unpack[Following]
    ) -> Subscription[Record]:
        topic = self._topic(name, writing=self.kafka.embedded)
        subscription = Subscription(self.kafka, topic, kind, stream, **options)
        return self._cleanup.enter_context(subscription)

    def _check_layout(self, layout: Layout, topic: str | None) -> None:
        """Raise what a worker would answer, as far as the shipped models tell."""
        kind = kinds()[topic if topic in kinds() else topic_of(layout.units)]
        for name in layout.tasks or (kind.default_task,):
            try:
                find_routes(served_tasks(kind.topic), name, structs.replace(layout, tasks=()))
            except UserError:
                serving = []
                # A device may have no right to ask.
                with Reader(self.kafka) as reader, suppress(ConnectionError, UserError):
                    serving = [beat.models for beat in running_workers(self.kafka, reader)]
                shipped = read_manifest(find_bundle(name))["id"] if name in shipped_tasks() else ""
                own_model = any(id_in(each.get(name, shipped)) != shipped for each in serving)
                # With no worker to ask, a task of the user's own may be served later.
                if not own_model and (shipped or serving):
                    raise

    def _topic(self, name: str, *, writing: bool = True) -> str:
        """The topic's full name. Left to itself, Kafka would create it with the wrong settings."""
        if name not in self._topics:
            if not self.kafka.embedded:
                create_topics(self.kafka, [name])
            # This also connects the producer, which saves its first record half a second.
            if writing:
                self._writer.partitions(self.kafka.topic(name))
            self._topics[name] = self.kafka.topic(name)
        return self._topics[name]
