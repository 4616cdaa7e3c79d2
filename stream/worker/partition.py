"""One input partition: its streams' state, and how far that state is from its checkpoint."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord, TopicPartition

from physiostream.model.errors import UserError
from physiostream.stream.labelling.state import LabellingState, Step, StreamEdit
from physiostream.stream.messages import edits
from physiostream.stream.messages.chunk import decode_chunk, stream_id
from physiostream.stream.messages.records import Rejection
from physiostream.stream.windowing.windower import Windower

log = logging.getLogger(__name__)

_APPEND_TIME = 1


@dataclass(eq=False)
class Partition:
    place: TopicPartition
    name: str
    """The topic without its prefix."""
    windower: Windower
    labelling: LabellingState
    offset: int | None
    """The next record to process; None for the start of the log."""
    committed: int | None
    stored: list[bytes]
    """The keys in the state topic that the next checkpoint makes obsolete."""
    checkpoint_bytes: int = 0
    checkpoint_time: float = field(default_factory=time.monotonic)
    bytes_since: int = 0

    @property
    def changed(self) -> bool:
        return self.offset != self.committed

    def process(self, records: Sequence[ConsumerRecord]) -> tuple[list[Step], list[Rejection]]:
        """Turn consecutive records into steps for labelling. A bad record costs only itself."""
        if self.offset is not None and records[0].offset > self.offset + 1:
            missed = records[0].offset - self.offset
            log.warning("The broker dropped %d records of %s-%d unread", missed, *self.place)
        steps: list[Step] = []
        rejections = []
        push, wall_clock, size = self.windower.push, time.time(), 0
        for record in records:
            stream, value = None, record.value or b""
            size += len(value)
            try:
                stream = stream_id(record.key)
                if value[:2] == edits.MAGIC:
                    edit = StreamEdit(stream, edits.decode_edit(value))
                    steps += [*self.windower.take(), edit]
                    continue
                # Any other kind of time stamp is the producer's own clock.
                appended = record.timestamp_type == _APPEND_TIME
                now = record.timestamp / 1000 if appended else wall_clock
                push(stream, decode_chunk(value), now)
            except UserError as error:
                topic, number = self.place
                rejections.append(
                    Rejection(str(error)[:1000], stream, topic, number, record.offset)
                )
        self.offset = records[-1].offset + 1
        self.bytes_since += size
        return [*steps, *self.windower.take()], rejections
