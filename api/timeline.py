"""A recording's labels as bouts: what summaries, exports and plots are made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from physiostream.api.writer import confidence
from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.messages.records import Label, Status


@dataclass(slots=True)
class Bout:
    """Windows in a row with one status and label. Times are seconds into the file."""

    start: float
    end: float
    status: Status
    label: str | None
    windows: int
    confidence: float | None
    """The label's mean probability."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Timeline:
    """Grows with the changes of label, not with the windows."""

    def __init__(self, recording: Recording, task: Task, model: str) -> None:
        self.recording, self.task, self.model = recording, task, model
        self.bouts: list[Bout] = []
        self.changes: list[tuple[float, str]] = []
        """The events that a worker would publish: when each state began, and its name."""
        self._debouncer = Debouncer()

    def follow(self, labels: Iterable[Label]) -> Iterator[Label]:
        """Take in each label as it passes."""
        offset, bouts = self.recording.offset, self.bouts
        # Where windows overlap, a change lies midway through the overlap.
        overlap = (self.task.window_seconds - self.task.hop_seconds) / 2
        for label in labels:
            if event := self._debouncer.push(self.task, label):
                self.changes.append(
                    (offset + event.start + overlap * bool(event.start), event.state)
                )
            share, last = confidence(label), bouts[-1] if bouts else None
            if last and last.label == label.label and last.status == label.status:
                last.end = offset + label.end
                last.windows += label.windows
                if share is not None and last.confidence is not None:
                    last.confidence += (share - last.confidence) / last.windows
            else:
                start = offset + label.start
                if last:
                    last.end = start = start + overlap
                end = offset + label.end
                bouts.append(Bout(start, end, label.status, label.label, label.windows, share))
            yield label
