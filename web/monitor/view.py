"""What is known of one stream and task while someone looks at it. Knows no Kafka."""

import secrets
from collections import OrderedDict
from typing import Any

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Correction, Label
from physiostream.stream.signals.kinds import kinds
from physiostream.web.monitor.samples import SampleRing
from physiostream.web.monitor.ward import continues, state

MAX_LABELS = 4000
MAX_CORRECTIONS = 1000
MAX_SIGNALS = 2
MIN_TRACE_SECONDS = 10.0

_Place = tuple[int, int]
"""The partition and offset of a record on `feedback`."""


class StreamView:
    def __init__(self, name: str, task: Task | None) -> None:
        self._name, self._task = name, task
        self._epoch = secrets.token_hex(4)
        """Changes whenever what a page already holds is no longer part of the timeline."""
        self._labels: OrderedDict[int, Label] = OrderedDict()
        self._repeats = Repeats()
        self._classes = dict.fromkeys(task.classes if task else ())
        self._signals: OrderedDict[str, SampleRing] = OrderedDict()
        self._corrections: OrderedDict[_Place, tuple[float, Correction]] = OrderedDict()
        self._refusals: OrderedDict[_Place, str] = OrderedDict()

    def add_label(self, label: Label) -> None:
        last = self._latest()
        if label.task != self._name or self._repeats.is_repeat(label):
            return
        if last and not continues(label, last):
            self._labels.clear()
            self._epoch = secrets.token_hex(4)
        label.embedding = None
        if label.probabilities:
            self._classes = dict.fromkeys(label.probabilities)
        _put(self._labels, label.window, label, MAX_LABELS)

    def wants(self, chunk: Chunk, topic: str) -> bool:
        return self._name in (chunk.layout.tasks or (kinds()[topic].default_task,))

    def add_chunk(self, chunk: Chunk) -> None:
        held = self._signals.get(chunk.recording)
        try:
            signal = held.push(chunk) if held else SampleRing(chunk, self._task)
        except UserError:
            return  # The worker refuses such a chunk too, and says why on `rejected`.
        _put(self._signals, chunk.recording, signal, MAX_SIGNALS)

    def forget_chunks(self) -> None:
        self._signals.clear()

    def add_correction(self, place: _Place, sent: float, correction: Correction) -> None:
        if correction.task == self._name:
            _put(self._corrections, place, (sent, correction), MAX_CORRECTIONS)

    def add_refusal(self, place: _Place, reason: str) -> None:
        _put(self._refusals, place, reason, MAX_CORRECTIONS)

    def describe(
        self, *, epoch: str = "", after: int = -1, window: int | None = None
    ) -> dict[str, Any]:
        """The timeline past `after`, and one window in full: the latest, unless one is named."""
        if epoch != self._epoch:
            after = -1
        chosen = None if window is None else self._labels.get(window)
        latest = self._latest()
        return {
            "epoch": self._epoch,
            "classes": list(self._classes),
            "timeline": [
                (number, label.start, label.end, state(label))
                for number, label in self._labels.items()
                if number > after
            ],
            "first": next(iter(self._labels), 0),
            "label": chosen or latest,
            "trace": self._trace(chosen or latest, live=chosen is None),
            **self._standing_corrections(latest.recording if latest else ""),
        }

    def spectrogram(self, start: float, end: float) -> dict[str, Any] | None:
        signal, shift = self._signal_of(self._latest())
        return None if signal is None or shift is None else signal.spectrogram(start, end, shift)

    def _latest(self) -> Label | None:
        return next(reversed(self._labels.values()), None)

    def _signal_of(self, label: Label | None) -> tuple[SampleRing | None, float | None]:
        if label is None:
            return None, None
        signal = next(filter(None, map(self._signals.get, names_in_chunks(label))), None)
        return signal, signal.shift(label) if signal else None

    def _trace(self, label: Label | None, *, live: bool) -> dict[str, Any] | None:
        signal, shift = self._signal_of(label)
        if label is None or signal is None:
            return None
        length = (label.end - label.start) / max(label.windows, 1)
        span = max(MIN_TRACE_SECONDS, length)
        if live:
            end = signal.seconds - (shift or 0)
        elif shift is None:
            return None
        else:
            end = label.end + (span - length) / 2
        end = max(end, span)
        return signal.trace(end - span, end, shift or 0)

    def _standing_corrections(self, recording: str) -> dict[str, Any]:
        corrected: dict[int | None, str | None] = {}
        refused: dict[int | None, str] = {}
        # Producers that hash keys differently spread one stream's feedback over partitions.
        in_order = sorted(self._corrections.items(), key=lambda item: (item[1][0], item[0]))
        for place, (_, correction) in in_order:
            window, reason = correction.window, self._refusals.get(place)
            if correction.action == "erase":
                if reason is None:
                    corrected, refused = {}, {}
            elif correction.recording != recording or window is None:
                continue
            elif reason is not None:
                refused[window] = reason
            else:
                refused.pop(window, None)
                corrected.pop(window, None)
                if correction.action == "correct":
                    corrected[window] = correction.label
        return {"corrected": list(corrected.items()), "refused": list(refused.items())}


def names_in_chunks(label: Label) -> tuple[str, str]:
    """What chunks may call a label's recording: a restart turns `night` into `night~1`."""
    return label.recording, label.recording.rpartition("~")[0]


def _put(held: "OrderedDict[Any, Any]", key: object, value: object, most: int) -> None:
    held[key] = value
    held.move_to_end(key)
    if len(held) > most:
        held.popitem(last=False)
