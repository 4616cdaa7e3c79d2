"""A recording with its labels as bouts: what summaries, exports and plots are made from."""

from collections.abc import Iterable, Iterator

from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.stream.labelling.bouts import Bout, Bouts, alarms_of
from physiostream.stream.messages.records import Label


class Timeline:
    def __init__(self, recording: Recording, task: Task, model: str) -> None:
        self.recording, self.task, self.model = recording, task, model
        self.bouts: list[Bout] = []
        self.withheld: dict[str, int] = {}
        """Windows by status."""

    @property
    def alarms(self) -> list[Bout]:
        return alarms_of(self.task, self.bouts)

    def follow(self, labels: Iterable[Label]) -> Iterator[Label]:
        """Take in each label as it passes. The timeline is filled once the last has."""
        bouts = Bouts(self.task, self.recording.offset)
        for label in labels:
            bouts.add(label)
            yield label
        self.bouts, self.withheld = bouts.finish(), dict(bouts.withheld)
