"""The recordings that a recipe names, before any of them is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.signal import Interval
from physiostream.replay.recording import Recording
from physiostream.replay.sources import open_recordings
from physiostream.replay.truth.intervals import spans_by_class
from physiostream.training.recipe import Data, Recipe

_LONGEST_NIGHT_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Listed:
    """A recording, and the part of the recipe that named it."""

    recording: Recording
    data: Data
    sleep_period: bool = False

    @property
    def subject(self) -> str:
        return self.recording.subject or self.recording.name

    def scored(self) -> Recording:
        """Return the part to learn from or score, on the scorer's grid."""
        # A copy, so that what it reads is freed when the caller is done with it.
        whole = replace(self.recording)
        day_long = self.sleep_period and whole.seconds > _LONGEST_NIGHT_SECONDS
        if day_long and spans_by_class(whole.truth, STAGES[1:]):
            return whole.sleep_period()
        start = whole.epoch_start()
        return whole.between(start) if start else whole

    def intervals(self, part: Recording) -> Sequence[Interval]:
        return [Interval(0, part.seconds, self.data.label)] if self.data.label else part.truth

    def truth(self, part: Recording, task: Task, numbers: Sequence[int]) -> list[str | None]:
        label = self.data.label
        return [label] * len(numbers) if label else part.window_truth(task, numbers)


def list_recordings(recipe: Recipe, *, every_channel: bool = True) -> list[Listed]:
    """List the recipe's recordings, unread. Without `every_channel`, each source's first."""
    if not recipe.data:
        raise UserError("the recipe names no data: give --data a folder or a data set")
    return [
        Listed(recording, data, recipe.sleep_period)
        for data in recipe.data
        for channel in data.channels[: None if every_channel else 1] or [None]
        for recording in open_recordings(
            data.source,
            recipe.task,
            channel=channel,
            unit=data.unit,
            rate=data.rate,
            time_column=data.time_column,
            time_unit=data.time_unit,
            stage_codes=data.stage_codes,
        )
    ]
