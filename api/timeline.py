"""A recording with its labels as bouts: what summaries, exports and plots are made from."""

import logging
from collections.abc import Iterable, Iterator

from physiostream.model.task import Task
from physiostream.replay.files.plausible import describe_size
from physiostream.replay.recording import Recording
from physiostream.stream.labelling.bouts import Bout, Bouts, alarms_of
from physiostream.stream.messages.records import Label

_CAUSES = {
    "gap": "Samples are missing, or --rate is too high.",
    "unworn": "The sensor did not move.",
}
_log = logging.getLogger(__name__)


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
        self._explain()

    def _explain(self) -> None:
        """Say why most windows have no label, if they have none."""
        recording, withheld = self.recording, sum(self.withheld.values())
        if 2 * withheld > (windows := recording.windows(self.task)):
            status = max(self.withheld, key=self.withheld.__getitem__)
            cause = _CAUSES.get(status) or describe_size(recording.signal, self.task)
            about = recording.name, withheld, windows, status, cause
            _log.warning("%s: %d of %d windows have no label, mostly as `%s`. %s", *about)
