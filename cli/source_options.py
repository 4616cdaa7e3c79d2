"""The options of commands that read recordings, and the recordings that they name."""

import argparse
import logging
from collections.abc import Iterator

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.model.task import Task
from physiostream.replay.excerpt import Excerpt
from physiostream.replay.files.choice import FileOptions, choose_model
from physiostream.replay.recording import Recording
from physiostream.replay.sources import open_recordings

SOURCE_HELP = (
    "a recording, such as an EDF or CSV file; a folder or zip; or a data set, as hapt:exp01"
)
UNUSABLE = (UserError, OSError)

_log = logging.getLogger(__name__)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """Add everything but the `source` argument itself."""
    group = parser.add_argument_group("what to read")
    group.add_argument("--task", help=f"one of {', '.join(shipped_tasks())}")
    group.add_argument("--model", metavar="NAME_OR_FOLDER", help="a bundle; it implies the task")
    group.add_argument(
        "--channel",
        help="a name, number or lead, as C4-A1; for motion, X,Y,Z; for seizure, any list",
    )
    group.add_argument(
        "--unit", help="V, mV, uV, g, mg or m/s^2; with a gyroscope, such as g,deg/s"
    )
    group.add_argument("--rate", type=float, metavar="HZ", help="where the file does not say")
    add_table_options(group)
    group.add_argument(
        "--start", type=float, default=0, metavar="S", help="seconds into the file to begin at"
    )
    group.add_argument("--end", type=float, metavar="S", help="seconds into the file to stop at")
    group.add_argument(
        "--sleep-period",
        action="store_true",
        help="only from first to last sleep by the hypnogram, and 30 minutes either side",
    )


def add_table_options(group: argparse._ActionsContainer) -> None:
    add = group.add_argument
    add("--time-column", metavar="NAME", help="a table's, by name or number; or `none`")
    add("--time-unit", metavar="UNIT", help="s, ms, us, ns, or the seconds in one tick")
    add("--stage-codes", metavar="CODES", help="what a hypnogram's numbers mean, such as 4=REM")


def model_from(args: argparse.Namespace) -> str:
    """Return the model's name or folder, for `Engine` or `load_task`."""
    return str(choose_model(args.task, args.model))


def task_from(args: argparse.Namespace) -> Task:
    return load_task(model_from(args))


class Sources:
    """The recordings that the options name, read as they are iterated.

    One that cannot be used is reported and left out. That is an error at once if none can be used,
    and else in `finish`.
    """

    def __init__(self, args: argparse.Namespace, task: Task) -> None:
        self._task, self._excerpt = task, Excerpt(args.start, args.end, args.sleep_period)
        options = {name: getattr(args, name) for name in FileOptions.__annotations__}
        self._waiting = {each.name: each for each in open_recordings(args.source, task, **options)}
        self._count, self._failed = len(self._waiting), 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Recording]:
        for name in self.waiting:
            try:
                recording = self.open(name)
            except UNUSABLE as error:
                self.leave_out(error)
            else:
                yield recording

    @property
    def waiting(self) -> list[str]:
        """The names of those that have not been opened."""
        return list(self._waiting)

    def open(self, name: str) -> Recording:
        # Popping lets go of each file's samples before the next is read.
        if (recording := self._waiting.pop(name, None)) is None:
            raise UserError(f"{name} was moved while its folder was being read")
        return self._excerpt.of(recording, self._task)

    def leave_out(self, error: Exception) -> None:
        if self._count == 1:
            raise error
        self._failed += 1
        _log.error("Left out: %s", error)
        if self._failed == self._count:
            self.finish()

    def finish(self) -> None:
        if self._failed:
            raise UserError(f"{self._failed} of {self._count} recordings were left out; see above")
