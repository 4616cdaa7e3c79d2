"""From what a user names to rows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from physiostream.api.labelling import classify_all
from physiostream.api.result import Result
from physiostream.api.summaries.histories import LabelHistory, of_labels, of_timeline
from physiostream.api.summaries.rows import rows_of
from physiostream.api.summaries.stored import holds_labels, read_reference, read_stored
from physiostream.api.timeline import Timeline
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.model.task import Task
from physiostream.replay.files.choice import choose_model
from physiostream.replay.files.formats import EDF_SUFFIXES, FORMATS, TEXT_SUFFIXES
from physiostream.replay.files.pairing import is_note
from physiostream.replay.files.paths import list_files
from physiostream.stream.messages.records import Label


class Summariser:
    """What is the same for all sources of one summary."""

    def __init__(
        self,
        model: str | Path | None,
        against: Sequence[str | Path],
        timezone: str | tzinfo | None,
        codes: str | None,
    ) -> None:
        self._codes = codes
        self.task = load_task(model) if model else None
        self._against = [Path(each).expanduser() for each in against]
        try:
            self._zone = ZoneInfo(timezone) if isinstance(timezone, str) else timezone
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(f"no time zone {timezone!r}: name one as Europe/Dublin") from None

    def of_file(self, path: Path) -> list[dict[str, Any]]:
        default = self.task or load_task("sleep")
        return self._rows(read_stored(path, self._task_named, default, self._codes))

    def of_labels(self, labels: Iterable[Label]) -> list[dict[str, Any]]:
        wanted = (each for each in labels if self.task is None or each.task == self.task.name)
        return self._rows(of_labels(wanted, self._task_named))

    def of_timeline(self, timeline: Timeline) -> list[dict[str, Any]]:
        return self._rows([of_timeline(timeline, with_truth=not self._against)])

    def _rows(self, histories: Iterable[LabelHistory]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        for history in histories:
            names = [path.name for path in self._against]
            scored = {
                str(path) if names.count(path.name) > 1 else path.name: read_reference(
                    path, history, self._codes
                )
                for path in self._against
            }
            rows += rows_of(replace(history, scored=history.scored | scored), self._zone)
        if self._against and not any("against" in row for row in rows):
            raise UserError(f"{self._against[0]} covers none of the same time: check both starts")
        return rows

    def _task_named(self, name: str) -> Task:
        if self.task and self.task.name == name:
            return self.task
        if name not in shipped_tasks():
            raise UserError(f"the labels are of task {name!r}: give its bundle as --model")
        return load_task(name)


def label_files(source: str | Path) -> list[Path]:
    """Return the file if it holds labels; or a folder's, if it holds nothing else to read."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path] if holds_labels(path) else []
    suffixes = (*EDF_SUFFIXES, *TEXT_SUFFIXES, *FORMATS, ".jsonl", ".hyp", ".xml")
    inside = list_files(path) if path.is_dir() else []
    files = [
        Path(str(each)) for each in inside if each.suffix.lower() in suffixes and not is_note(each)
    ]
    return files if all(map(holds_labels, files)) else []


def summarise(
    source: str | Path | Result | Iterable[Label],
    task: str | None = None,
    *,
    model: str | Path | None = None,
    against: str | Path | Sequence[str | Path] = (),
    timezone: str | tzinfo | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Return the `summary` command's rows, for a path, a `Result` or label records.

    `options` are those of `classify_all`, for recordings.
    """
    chosen = choose_model(task, model) if task or model else None
    references = [against] if isinstance(against, str | os.PathLike) else against
    summariser = Summariser(chosen, references, timezone, options.get("stage_codes"))
    if isinstance(source, Result):
        return summariser.of_timeline(source.timeline)
    if not isinstance(source, str | os.PathLike):
        return summariser.of_labels(source)
    if files := label_files(source):
        return [row for file in files for row in summariser.of_file(file)]
    results = classify_all(source, task, model=model, **options)
    return [row for result in results for row in summariser.of_timeline(result.timeline)]
