"""Recognising the records that a worker publishes again after a fault."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeAlias

from physiostream.stream.messages.records import Event, Label, Rejection

HighMark: TypeAlias = tuple[int, float | None]
"""A track's last window, and its time."""


class Repeats:
    """First copies come in order, so a high mark is enough."""

    def __init__(self, remembered: int = 500_000) -> None:
        self.marks: OrderedDict[Hashable, HighMark] = OrderedDict()
        self._remembered = remembered

    def is_repeat(self, record: Label | Event | Rejection, partition: int = 0) -> bool:
        """Only a partition keeps order, and a stream moves to another when its topic grows."""
        if isinstance(record, Rejection):
            # Rejections of one partition are spread over several, so they keep no order.
            place = record.topic, record.partition, record.offset, record.reason
            return self._has_passed(place, 0, record.time)
        return self.repeats_track((partition, record.stream, record.recording, record.task), record)

    def repeats_track(self, track: Hashable, record: Label | Event) -> bool:
        more = record.windows - 1 if isinstance(record, Label) else 0
        return self._has_passed(track, record.window + more, record.time)

    def _has_passed(self, key: Hashable, number: int, moment: float | None) -> bool:
        last, last_moment = self.marks.get(key, (-1, None))
        # A later time under an earlier number is a new recording that took an old name.
        reused = moment is not None and last_moment is not None and moment > last_moment + 1
        if number <= last and not reused:
            return True
        self.marks[key] = number, moment
        self.marks.move_to_end(key)
        if len(self.marks) > self._remembered:
            self.marks.popitem(last=False)
        return False
