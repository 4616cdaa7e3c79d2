"""The thread that keeps the ward up to date."""

import logging
import threading
from collections.abc import Collection
from contextlib import closing
from functools import partial
from urllib.parse import unquote

import msgspec
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from physiostream.model.errors import UserError
from physiostream.stream.kafka.reader import Reader, decoded, time_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.tail import ALL, Tail
from physiostream.stream.messages.records import (
    VERSION,
    Event,
    Heartbeat,
    Label,
    RecordingState,
    Seen,
)
from physiostream.stream.messages.source import source_in
from physiostream.web.monitor.pulse import Pulse
from physiostream.web.monitor.ward import Ward

FETCH_WAIT_MS = 50
# How far back to read at the start, in records of a partition.
BACK = {"recordings": ALL, "seen": ALL, "events": 200_000, "labels": 20_000, "workers": 0}

log = logging.getLogger(__name__)

_kinds = RecordingState, Seen, Event, Label, Heartbeat
_decoders = dict(zip(BACK, map(msgspec.json.Decoder, _kinds), strict=True))


class WardFollower(threading.Thread):
    def __init__(self, kafka: Kafka, ward: Ward, alarms: Collection[str]) -> None:
        """`alarms` are the tasks that have one."""
        super().__init__(name="monitor-ward", daemon=True)
        self._kafka, self._alarms = kafka, [msgspec.json.encode(name) for name in alarms]
        self._names = {kafka.topic(name): name for name in BACK}
        self.ward, self.pulse = ward, Pulse()
        self.loading, self.resets = True, 0
        self.stopping = threading.Event()
        self._outage: str | None = None

    def problem(self) -> tuple[str, str] | None:
        """Return a word and a sentence for why the page is not live."""
        if self._outage or not self.is_alive():
            return "No broker", self._outage or "The monitor has stopped reading: see its log."
        cause = self.pulse.problem()
        return ("No labels", cause) if cause else None

    def run(self) -> None:
        connect = partial(Reader, self._kafka, wait_ms=FETCH_WAIT_MS)
        back = {topic: BACK[name] for topic, name in self._names.items()}
        while not self.stopping.is_set():
            try:
                with closing(Tail(connect, back, look_seconds=1)) as tail:
                    self._follow(tail)
            except (OSError, UserError) as error:
                self._say(f"The monitor cannot read Kafka ({error}). It keeps trying.")
                self.stopping.wait(1)

    def _follow(self, tail: Tail) -> None:
        while not self.stopping.is_set():
            resets, live = tail.resets, tail.caught_up
            messages = tail.poll(0.1)
            self._say(
                None if tail.connected else "The monitor cannot reach Kafka. It keeps trying."
            )
            with self.ward.lock:
                if tail.resets != resets:
                    self.resets += 1
                    self.ward.begin_anew()
                for message in messages:
                    self._take(message, live)
            appended = (each.timestamp() for each in messages)
            if newest := max(
                (at for kind, at in appended if kind == TIMESTAMP_LOG_APPEND_TIME), default=0
            ):
                self.pulse.take_time(newest / 1000, live=live)
            self.loading &= not tail.caught_up

    def _take(self, message: Message, live: bool) -> None:
        name, value, ward = self._names[message.topic() or ""], message.value(), self.ward
        if value is None and name == "recordings":
            ward.forget(unquote((message.key() or b"").partition(b"/")[0]), time_of(message))
        if not value or (name == "events" and not any(task in value for task in self._alarms)):
            return
        record = decoded(message, _decoders[name])
        if record is None or record.version != VERSION:
            return
        published = time_of(message)
        if message.timestamp()[0] != TIMESTAMP_LOG_APPEND_TIME:
            # A producer's clock that runs ahead must not keep a silent stream fresh.
            published = min(published, self.pulse.now())
        match record:
            case Heartbeat():
                self.pulse.take_beat(record)
            case _ if ward.is_forgotten(record.stream, published):
                pass
            case Label():
                source = source_in(message.headers())
                received = min(source.received, published) if source else published
                ward.add_label(record, received, published, message.partition() or 0)
                if live:
                    self.pulse.take_label()
            case RecordingState():
                ward.add_state(record)
            case Event():
                ward.add_event(record, published)
            case Seen():
                ward.add_seen(record)

    def _say(self, outage: str | None) -> None:
        if bool(outage) != bool(self._outage):
            log.warning("%s", outage or "The monitor has Kafka again.")
        self._outage = outage
