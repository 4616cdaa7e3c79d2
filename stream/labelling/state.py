"""What labelling remembers of one partition's streams: context, debouncing and corrections."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec

from physiostream.model.task import FAST
from physiostream.stream.labelling.corrections import Corrections, apply_edit
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.labelling.wear import Wear
from physiostream.stream.messages.edits import Edit
from physiostream.stream.signals.overlap import Overlap, Place
from physiostream.stream.windowing.window import TrackEnd, Window


class TrackState(msgspec.Struct, eq=False, gc=False):
    """What is carried from one window of a track to the next."""

    model: str = ""
    """The model that made `context`, which means nothing to another."""
    context: bytes = b""
    debouncer: Debouncer = msgspec.field(default_factory=Debouncer)
    wear: Wear = msgspec.field(default_factory=Wear)
    overlap: Overlap = msgspec.field(default_factory=Overlap)


class StreamEdit(msgspec.Struct, gc=False):
    stream: str
    edit: Edit


Step: TypeAlias = Window | TrackEnd | StreamEdit
"""One partition's steps come in the order of its log."""


class Job(msgspec.Struct, gc=False):
    """A window to label, with its track's state and the corrections in force when it was cut."""

    window: Window
    track: TrackState
    corrections: Corrections | None

    @property
    def place(self) -> Place:
        return self.track.overlap, self.window.grid.stop(self.window.number)


@dataclass(frozen=True)
class LabellingState:
    tracks: dict[tuple[str, str, str], TrackState] = field(default_factory=dict)
    """By stream, recording and task."""
    corrections: dict[tuple[str, str], Corrections] = field(default_factory=dict)
    """By stream and task."""

    def follow(self, steps: Iterable[Step]) -> list[Job]:
        """Take the steps in; return a job for each window among them."""
        jobs = []
        for step in steps:
            if isinstance(step, Window):
                task = step.grid.task.name
                key = step.stream, step.recording, task
                track = self.tracks.get(key) or self.tracks.setdefault(key, TrackState())
                jobs.append(
                    Job(
                        step, track, self._in_force(step.stream, task) if self.corrections else None
                    )
                )
            elif isinstance(step, TrackEnd):
                self.tracks.pop((step.stream, step.recording, step.task), None)
            elif not step.edit.task:
                for each in [each for each in self.corrections if each[0] == step.stream]:
                    del self.corrections[each]
            else:
                held = self.corrections.pop((step.stream, step.edit.task), None)
                if corrections := apply_edit(held, step.stream, step.edit):
                    self.corrections[step.stream, step.edit.task] = corrections
        return jobs

    def _in_force(self, stream: str, task: str) -> Corrections | None:
        """A fast form follows its task's corrections, until it is given some of its own."""
        held = self.corrections
        return held.get((stream, task)) or held.get((stream, task.removesuffix(FAST)))
