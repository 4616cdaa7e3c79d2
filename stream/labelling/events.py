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
        if state != self.candidate:
            self.candidate, self.streak, self.since = state, 0, label.start
        self.streak += label.windows
        if self.streak < task.debounce:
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
        )
