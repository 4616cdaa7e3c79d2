"""Debounced changes of state, from a track's labels in window order."""

from physiostream.model.task import Task
from physiostream.stream.messages.records import VERSION, Event, Label
from physiostream.stream.windowing.track import Memory

UNKNOWN = "unknown"


def next_event(task: Task, memory: Memory, label: Label) -> Event | None:
    """Take in a label; return the change of state that it confirms, if any."""
    state = label.label or UNKNOWN
    if state == memory.state:
        memory.candidate = None
        return None
    if state != memory.candidate:
        memory.candidate, memory.streak, memory.since = state, 0, label.start
    memory.streak += label.windows
    if memory.streak < task.debounce:
        return None
    previous, memory.state, memory.candidate = memory.state, state, None
    where = label.id, label.stream, label.recording, label.task, label.window
    return Event(*where, state, previous, memory.since, label.time, VERSION)
