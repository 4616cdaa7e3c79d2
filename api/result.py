"""One recording's labels, and the ways out of Python."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from physiostream.api import exports
from physiostream.api.overview import overview, summary_text
from physiostream.api.timeline import Timeline
from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.stream.labelling.bouts import Bout
from physiostream.stream.messages.records import Label

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure


class Result(Sequence[Label]):
    """A sequence of `Label` records, as a worker would publish them. `print` gives the summary."""

    def __init__(self, timeline: Timeline, labels: Iterable[Label]) -> None:
        self.timeline, self._records = timeline, list(timeline.follow(labels))
        self.name, self.classes = timeline.recording.name, timeline.task.classes
        self.offset = timeline.recording.offset
        """Seconds from the start of the file to the first window."""

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Label]:
        return iter(self._records)

    @overload
    def __getitem__(self, at: int) -> Label: ...
    @overload
    def __getitem__(self, at: slice) -> list[Label]: ...
    def __getitem__(self, at: int | slice) -> Label | list[Label]:
        return self._records[at]

    def __repr__(self) -> str:
        return summary_text(self.summary())

    @property
    def labels(self) -> list[str | None]:
        """The class of every window, also within gaps; None where it was withheld."""
        return [record.label for record in self._records for _ in range(record.windows)]

    @property
    def probabilities(self) -> Floats:
        """(windows, classes), row for row with `labels`; NaN where a window was withheld."""
        shares = (record.probabilities or {} for record in self._records)
        rows = [[each.get(name, np.nan) for name in self.classes] for each in shares]
        return np.repeat(np.array(rows, np.float32), [each.windows for each in self._records], 0)

    @property
    def bouts(self) -> list[Bout]:
        return self.timeline.bouts

    def summary(self) -> dict[str, Any]:
        return overview(self.timeline)

    def to_pandas(self) -> Any:
        """Return a data frame with a row for each of `labels`. It needs pandas."""
        try:
            return importlib.import_module("pandas").DataFrame(self._columns())
        except ImportError:
            raise UserError("pandas is missing: pip install pandas, or use to_polars") from None

    def to_polars(self) -> "polars.DataFrame":
        """Return a data frame with a row for each of `labels`."""
        import polars

        types = {"time": polars.Float64, "label": polars.String}
        return polars.DataFrame(self._columns(), schema_overrides=types, nan_to_null=True)

    def _columns(self) -> dict[str, Any]:
        task, shares = self.timeline.task, self.probabilities
        start, time = np.arange(len(shares)) * task.hop_seconds, self.timeline.recording.time
        return {
            "window": np.arange(len(shares)),
            "start": start.round(6),
            "end": (start + task.window_seconds).round(6),
            "time": start + task.window_seconds + (np.nan if time is None else time),
            "status": [record.status for record in self._records for _ in range(record.windows)],
            "label": self.labels,
            "confidence": shares.max(1),
            **{f"p_{name}": shares[:, at] for at, name in enumerate(self.classes)},
        }

    def save(self, path: str | Path, format: str | None = None) -> None:
        """Write `.csv`, `.jsonl`, `.txt`, `.edf` (EDF+ annotations) or `.tsv` (BIDS events).

        `format` is the `classify` command's, for a name that does not tell it, such as `szcore`.
        """
        path = Path(path)
        if (format := format or exports.format_of(path)) is None or format not in exports.SUFFIXES:
            raise UserError(f"end the name {path} with {' or '.join(exports.SUFFIXES.values())}")
        exports.export(path, format, self.timeline, self._records)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the labels over the spectrogram, and save the figure if a path is given."""
        from physiostream.api import plots

        return (
            plots.draw(self.timeline) if path is None else plots.save_all(self.timeline, Path(path))
        )
