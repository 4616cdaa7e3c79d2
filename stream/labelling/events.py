"""Debounced changes of state. Every event, live or in a summary, is decided here."""

import msgspec

from physiostream.model.task import Task
from physiostream.stream.messages.records import VERSION, Event, Label

UNKNOWN = "unknown"


class Debouncer(msgspec.Struct, gc=False):
    """Takes one track's labels in window order."""

    state: str | None = None
    candidate: str | None = None
    """Another state, which the last `streak` windows have shown, from `since` seconds on."""
    streak: int = 0
    since: float = 0.0

    def push(self, task: Task, label: Label) -> Event | None:
        """Take in a label; return the change of state that it confirms, if any."""
        state = label.label or UNKNOWN
        if state == self.state:
            self.candidate = None
            return None
        alarmed, needed = self.state == task.alarm and task.alarm is not None, task.debounce
        if alarmed:
            # Whatever is not the alarm counts towards its end, withheld windows too.
            needed = max(needed, task.release)
        elif (
            state == UNKNOWN
            and self.candidate
            and self.candidate == task.alarm
            and label.windows < self.streak
        ):
            # A few withheld windows set a rising alarm back, and do not cancel it.
            self.streak -= label.windows
            return None
        if self.candidate is None or (state != self.candidate and not alarmed):
            self.streak, self.since = 0, label.start
        self.candidate = state
        self.streak += label.windows
        if self.streak < needed:
            return None
        previous, self.state, self.candidate = self.state, state, None
        return Event(
            id=label.id,
            stream=label.stream,
            recording=label.recording,
            task=label.task,
            window=label.window,
            state=state,
            previous=previous,
            start=self.since,
            time=label.time,
            version=VERSION,
            channels=label.channels,
        )
