"""One whole recording's labels, as the bouts that an export has. Knows no Kafka."""

import io
import secrets
from array import array
from bisect import bisect_right
from typing import Any

from physiostream.model.task import Task
from physiostream.replay.files.bout_table import write_bids
from physiostream.stream.labelling.bouts import Bouts, lead_of
from physiostream.stream.labelling.statistics import statistics
from physiostream.stream.messages.records import Label

# The last few bouts may still change, as when an alarm takes in a lull.
_UNSETTLED = 16
_NO_CLASSES = ("", " ")


class Review:
    """Of each label it keeps only the window's number and the record's offset."""

    def __init__(self, task: Task | None, topic: str) -> None:
        """With no task, as for a model that the monitor was not given, the labels tell its grid."""
        self.task, self._known, self._topic = task, task is not None, topic
        self.latest: Label | None = None
        self._epoch = secrets.token_hex(4)
        """Changes whenever the bouts that a page holds are no longer right."""
        self._windows, self._offsets = array("q"), array("q")
        self._bouts: Bouts | None = None
        self._models: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._windows)

    @property
    def origin(self) -> float | None:
        """The Unix time of the recording's start."""
        last = self.latest
        return None if last is None or last.time is None else last.time - last.end

    def add(self, label: Label, offset: int) -> bool:
        """Return whether it is new."""
        last = self.latest
        if last and label.window < last.window + last.windows:
            # A later time under an earlier number is a new recording that took an old name.
            if label.time is None or last.time is None or label.time <= last.time + 1:
                return False
            self._clear()
        if not self._known and (
            len(self) < 2 or not {*(label.probabilities or ())} <= {*self._classes}
        ):
            self._guess_task(label)
        assert self.task
        self._bouts = self._bouts or Bouts(self.task)
        if label.status == "unworn" and not (last and last.status == "unworn"):
            # The hour before it is redrawn.
            self._epoch = secrets.token_hex(4)
        self._bouts.add(label)
        self._windows.append(label.window)
        self._offsets.append(offset)
        self._models[label.model] = None
        self.latest = label
        return True

    def offset_of(self, window: int, loading: bool) -> int | None:
        """Return where that window's record is; or, unless more are to come, the nearest one's."""
        if not self._windows or (loading and window > self._windows[-1]):
            return None
        return self._offsets[max(0, bisect_right(self._windows, window) - 1)]

    def describe(self, epoch: str, count: int) -> dict[str, Any]:
        """Return the bouts that a page needs, which holds `count` of them from that epoch."""
        bouts = self._bouts.so_far() if self._bouts else []
        kept = max(0, min(count, len(bouts)) - _UNSETTLED) if epoch == self._epoch else 0
        task = self.task
        return {
            "epoch": self._epoch,
            "kept": kept,
            "bouts": [
                (round(b.start, 3), round(b.end, 3), b.label or f"!{b.status}")
                for b in bouts[kept:]
            ],
            "classes": self._classes,
            "alarm": task and task.alarm,
            "grid": task
            and {"hop": task.hop_seconds, "length": task.window_seconds, "lead": lead_of(task)},
            "origin": self.origin,
            "first": self._windows[0] if self._windows else 0,
        }

    def summary(self) -> dict[str, float | None]:
        return statistics(self.task, self._bouts.so_far()) if self.task and self._bouts else {}

    def export(self) -> str:
        out = io.StringIO()
        write_bids(out, self._bouts.so_far() if self._bouts else [], " ".join(self._models))
        return out.getvalue()

    @property
    def _classes(self) -> tuple[str, ...]:
        return self.task.classes if self.task and self.task.classes != _NO_CLASSES else ()

    def _clear(self) -> None:
        self._epoch, self._bouts, self._models = secrets.token_hex(4), None, {}
        del self._windows[:], self._offsets[:]

    def _guess_task(self, label: Label) -> None:
        hop = (
            label.start / label.window
            if label.window
            else (label.end - label.start) / label.windows
        )
        length = label.end - label.start - (label.windows - 1) * hop
        grid = max(1, round(1e6 * length)), max(1, round(1e6 * min(hop, length)))
        classes = tuple(dict.fromkeys((*self._classes, *(label.probabilities or ()))))
        named = classes if classes[1:] else _NO_CLASSES
        self.task = Task(label.task, self._topic, ("",), ("",), 1e6, 1, *grid, named)
        if len(self) == 1 and self.latest:
            self._bouts = Bouts(self.task)
            self._bouts.add(self.latest)
