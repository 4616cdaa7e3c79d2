"""One input partition: its streams' state, and how far that state is from its checkpoint."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord, TopicPartition

from physiostream.model.errors import UserError
from physiostream.stream.labelling.state import LabellingState, Step, StreamEdit
from physiostream.stream.messages import edits
from physiostream.stream.messages.chunk import decode_chunk, stream_id
from physiostream.stream.messages.records import VERSION, Rejection
from physiostream.stream.windowing.gatherer import Gatherer
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.window import Window
from physiostream.stream.windowing.windower import Windower, WindowingState
from physiostream.stream.worker.ledger import Changes, Ledger

log = logging.getLogger(__name__)

CORRECTIONS_SECONDS = 30 * 86_400
"""A stream that is silent for this long loses its corrections."""
_APPEND_TIME = 1
_EXPIRY_CHECK_SECONDS = 600


@dataclass
class Yield:
    """What some records gave."""

    steps: list[Step] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    rejected: int = 0
    """Also those that are only counted."""


@dataclass(eq=False)
class Partition:
    place: TopicPartition
    name: str
    """The topic without its prefix."""
    windower: Windower
    labelling: LabellingState
    ledger: Ledger
    offset: int
    """The next record to process."""
    committed: int
    stored: list[bytes]
    """The keys in the state topic that the next checkpoint makes obsolete."""
    topic_id: str = ""
    """Offsets mean nothing in a topic that has been deleted and created again."""
    siblings: int = 0
    """How many partitions the topic had when this one's corrections were last passed on."""
    quiet_until: float = 0.0
    """No record that the broker took before this time is still to come."""
    stirred: bool = False
    """Whether it needs a checkpoint though its offset has not moved."""
    settled: bool = False
    """Whether it has been made ready for its next checkpoint."""
    checkpoint_bytes: int = 0
    checkpoint_time: float = field(default_factory=time.monotonic)
    commit_time: float = field(default_factory=time.monotonic)
    bytes_since: int = 0
    _reported_to: float = 0.0
    _next_expiry: float = 0.0

    def __post_init__(self) -> None:
        self._gatherer = Gatherer(self.windower)

    def windowing(self) -> WindowingState:
        """The windower's state, with every record that has been processed."""
        self._gatherer.settle()
        return self.windower.state()

    @property
    def changed(self) -> bool:
        return self.offset != self.committed or self.stirred

    def process(self, records: list[ConsumerRecord]) -> Yield:
        """Turn consecutive records into steps for labelling. A bad record costs only itself."""
        if self.offset and records[0].offset > self.offset + 1:
            log.warning(
                "%s-%d skips %d records: the broker dropped them unread, or they were aborted",
                *(*self.place, records[0].offset - self.offset),
            )
        got, push, wall_clock, size = Yield(), self.windower.push, time.time(), 0
        gather, follow = self._gatherer.gather, self._gatherer.follow
        for record in records:
            key, value = record.key, record.value or b""
            size += len(value)
            # Any other kind of time stamp is the producer's own clock.
            now = record.timestamp / 1000 if record.timestamp_type == _APPEND_TIME else wall_clock
            if gather(key, value, now, record.offset):
                continue
            stream = chunk = None
            try:
                stream = stream_id(key)
                if value[:2] == edits.MAGIC:
                    self._edit(got, stream, edits.decode_edit(value), now)
                else:
                    push(stream, chunk := decode_chunk(value), now, record.offset)
                    follow(key, stream, chunk, value)
            except UserError as error:
                lost = chunk.length if chunk else 0
                self._reject(got, stream, str(error), (record.offset, now), lost)
        self.offset = records[-1].offset + 1
        self.bytes_since += size
        self._expire(got, now)
        if records[0].timestamp_type != _APPEND_TIME:
            # For a window's age, the producer's clock is still better than this worker's.
            sent = {record.offset: record.timestamp / 1000 for record in records}
            for window in (step for step in got.steps if isinstance(step, Window)):
                window.received = min(now, sent.get(window.offset, now))
        return got

    def rest(self) -> Yield:
        """Let time pass on a partition to which nothing comes."""
        got, now, self.quiet_until = Yield(), self.quiet_until, 0.0
        self._gatherer.sweep(now)
        self._expire(got, now)
        self.stirred |= bool(got.steps or self.ledger.changes.recordings)
        return got

    def note_progress(self) -> None:
        """Add each recording that has had a chunk since the last call to the changes."""
        since = self._reported_to
        for lineage in self.windowing().open:
            for intake in lineage.intakes:
                if (seen := lineage.stray.intake.seen if lineage.stray else intake.seen) >= since:
                    self.ledger.touch(intake)
                    self._reported_to = max(self._reported_to, seen)

    def take_changes(self) -> Changes:
        changes, self.ledger.changes = self.ledger.changes, Changes()
        return changes

    def _intakes(self, stream: str) -> Iterator[Intake]:
        return (intake for each in self.windower.lineages(stream) for intake in each.intakes)

    def _edit(self, got: Yield, stream: str, edit: edits.Edit, now: float) -> None:
        for intake in self._intakes(stream):
            self.ledger.touch(intake)
        if edit.action == "forget":
            self._collect(got, now)
            self.windower.forget(stream)
            self.windower.take_news()
            self.ledger.forget(stream)
        elif edit.action == "correct":
            self.ledger.corrected[stream] = now
        got.steps += [*self.windower.take(), StreamEdit(stream, edit)]

    def _expire(self, got: Yield, now: float) -> None:
        if now >= self._next_expiry:
            self._next_expiry, corrected = now + _EXPIRY_CHECK_SECONDS, self.ledger.corrected
            for stream, heard in list(corrected.items()):
                corrected[stream] = max([heard or now, *(i.seen for i in self._intakes(stream))])
                if now - corrected[stream] > CORRECTIONS_SECONDS:
                    self._edit(got, stream, edits.wipe("erase"), now)
                    del corrected[stream]
        self._collect(got, now)

    def _collect(self, got: Yield, now: float) -> None:
        got.steps += self.windower.take()
        for item in self.windower.take_news():
            if isinstance(item, Intake):
                self.ledger.touch(item)
            else:
                self._reject(got, item.stream, item.reason, (item.offset, now), 0)

    def _reject(
        self, got: Yield, stream: str | None, reason: str, at: tuple[int, float], lost: int
    ) -> None:
        topic, number = self.place
        rejection = Rejection(reason[:1000], stream, topic, number, at[0], VERSION, at[1])
        got.rejections += self.ledger.reject(rejection, lost)
        got.rejected += 1
