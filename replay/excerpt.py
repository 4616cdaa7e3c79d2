"""The part of a recording that is played or labelled. `replay` and `classify` share this."""

import logging
from dataclasses import dataclass

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.replay.truth.intervals import EPOCH_SECONDS
from physiostream.stream.messages.chunk import Layout
from physiostream.stream.windowing.routes import route_for

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Excerpt:
    """`start` and `end` are seconds into the file. With `sleep_period`, both limits apply."""

    start: float = 0
    end: float | None = None
    sleep_period: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.start < (1e12 if self.end is None else self.end) <= 1e12:
            raise UserError("--start and --end are seconds into the file, with 0 <= start < end")

    def of(self, recording: Recording, task: Task) -> Recording:
        """Cut the recording, say what a user should know of it, and check that it can be served."""
        whole, name = recording, recording.name
        for note in recording.signal.notes:
            _log.info("%s: %s", name, note)
        start, end = self.start, self.end
        if self.sleep_period:
            night = recording.sleep_period()
            start = max(start, night.offset)
            end = min(end or recording.seconds, night.offset + night.seconds)
        if abs(task.hop_seconds * task.context_every - EPOCH_SECONDS) < 1e-6:
            start = _on_scorers_grid(recording, start)
        if start or end is not None:
            recording = recording.between(start, end)
            span = recording.offset, recording.offset + recording.seconds, whole.seconds
            _log.info("%s: taking seconds %.10g to %.10g of %.10g", name, *span)
        signal = recording.signal
        try:
            route_for(task, Layout(signal.rate, signal.units, signal.channels))
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        if not recording.windows(task):
            raise UserError(
                f"{name} is shorter than one window: it lasts {recording.seconds:.3g} s, and task "
                f"{task.name} needs {task.window_seconds:.3g} s"
            )
        stop = recording.first + recording.length
        if not any(a < stop and b > recording.first for a, b in signal.runs):
            raise UserError(f"{name} was paused all that time: choose another --start or --end")
        return recording


def _on_scorers_grid(recording: Recording, start: float) -> float:
    try:
        return recording.epoch_start(start)
    except UserError as error:
        # Labels can be had without the hypnogram. Whatever needs it raises this again.
        _log.warning("%s: its hypnogram is not used. %s", recording.name, error)
        return start
