"""Label files, arrays and live chunks in this process, with no Kafka."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from physiostream.api.arrays import array_recording, as_rows, raw_recording
from physiostream.api.result import Result
from physiostream.api.timeline import Timeline
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.replay.excerpt import Excerpt
from physiostream.replay.files.choice import Choice, TableOptions, choose_model
from physiostream.replay.recording import Recording
from physiostream.replay.sources import open_recordings
from physiostream.stream.core import Core
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Label


def classify(
    source: Any,
    task: str | None = None,
    *,
    model: str | Path | None = None,
    rate: float | None = None,
    unit: str | Sequence[str] | None = None,
    channel: str | Sequence[str] | None = None,
    channels: Sequence[str] | None = None,
    time: float | None = None,
    start: float = 0,
    end: float | None = None,
    sleep_period: bool = False,
    false_alarms: float | None = None,
    device: str = "auto",
    **options: Unpack[TableOptions],
) -> Result:
    """Label one recording: a file, a data set's member, an MNE `Raw` or an array.

    An array is (n,), (channels, n) or (n, channels), with NaN for a missing sample. It needs
    `rate` in Hz and, for EEG, `unit`; `channels` names its rows, and `time` is the Unix time of its
    first sample. The other arguments are those of the `classify` command.
    """
    model = choose_model(task, model)
    choice = Choice(load_task(model), _joined(channel), _joined(unit), rate, **options)
    if isinstance(source, str | os.PathLike):
        found = _open(source, choice)
        if len(found) > 1:
            raise UserError(f"{source} holds {len(found)} recordings: use classify_all")
        recording = found[0]
    elif hasattr(source, "get_channel_types") and hasattr(source, "first_time"):
        recording = raw_recording(source, choice)
    else:
        if channels is None and hasattr(source, "columns"):
            channels = [str(name) for name in source.columns]
        recording = array_recording(source, choice, channels, time)
    recording = Excerpt(start, end, sleep_period).of(recording, choice.task)
    return Result(*label_recording(recording, load_engine(model, device, false_alarms)))


def classify_all(
    source: str | Path,
    task: str | None = None,
    *,
    model: str | Path | None = None,
    rate: float | None = None,
    unit: str | Sequence[str] | None = None,
    channel: str | Sequence[str] | None = None,
    sleep_period: bool = False,
    false_alarms: float | None = None,
    device: str = "auto",
    **options: Unpack[TableOptions],
) -> Iterator[Result]:
    """Label the recordings of a folder, zip or data set, one at a time."""
    model = choose_model(task, model)
    choice = Choice(load_task(model), _joined(channel), _joined(unit), rate, **options)
    waiting, engine = _open(source, choice)[::-1], load_engine(model, device, false_alarms)
    while waiting:
        recording = Excerpt(sleep_period=sleep_period).of(waiting.pop(), choice.task)
        yield Result(*label_recording(recording, engine))


class Labeller:
    """Takes chunks as they come, and returns the labels that each completes.

    Give `rate` and `unit` to push plain arrays of one feed. `Chunk` objects say all that
    themselves, and may belong to any number of streams.
    """

    def __init__(
        self,
        task: str | None = None,
        *,
        model: str | Path | None = None,
        rate: float | None = None,
        unit: str | Sequence[str] | None = None,
        channels: Sequence[str] | None = None,
        evidence: bool = False,
        false_alarms: float | None = None,
        device: str = "auto",
    ) -> None:
        engine = load_engine(choose_model(task, model), device, false_alarms)
        self.task, self._core = engine.task, Core([engine], evidence=evidence)
        self._rate, self._unit, self._channels = rate, unit, channels or self.task.channels
        self._next: dict[str, int] = {}

    def push(
        self,
        samples: Chunk | ArrayLike,
        *,
        index: int | None = None,
        time: float | None = None,
        stream: str = "local",
    ) -> list[Label]:
        """Add samples. They follow the last ones, unless `index` says that some were lost."""
        if isinstance(samples, Chunk):
            return self._core.push(samples, stream)
        if self._rate is None or self._unit is None:
            raise UserError("to push arrays, give the Labeller `rate` and `unit`")
        chunk = Chunk.of(
            as_rows(samples, len(self._channels)),
            index=self._next.get(stream, 0) if index is None else index,
            rate=self._rate,
            unit=self._unit,
            channels=self._channels,
            time=time,
        )
        labels = self._core.push(chunk, stream)
        self._next[stream] = max(self._next.get(stream, 0), chunk.index + chunk.length)
        return labels


def label_recording(
    recording: Recording, engine: Engine, *, evidence: bool = False
) -> tuple[Timeline, Iterator[Label]]:
    """Return an empty timeline, and labels for it to follow, made as they are read."""
    core, chunks = Core([engine], evidence=evidence), recording.chunks(engine.task)
    return Timeline(recording, engine.task, engine.name), core.run(chunks, recording.short_name)


def load_engine(model: str | Path, device: str, false_alarms: float | None) -> Engine:
    # A user's folder may be trained again between calls. A shipped model cannot change.
    return (_shipped_engine if model in shipped_tasks() else Engine)(
        model, device, false_alarms=false_alarms
    )


_shipped_engine = lru_cache(maxsize=16)(Engine)


def _open(source: str | os.PathLike[str], choice: Choice) -> list[Recording]:
    return open_recordings(os.fspath(source), **vars(choice))


def _joined(names: str | Sequence[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)
