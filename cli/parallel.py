"""Work through a command's recordings in order, on several cores once that pays."""

import argparse
import multiprocessing
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeAlias, TypeVar

from physiostream.api.labelling import load_engine
from physiostream.cli.main import set_up
from physiostream.cli.options import positive
from physiostream.cli.source_options import UNUSABLE, Sources, model_from, task_from
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.replay.recording import Recording

T = TypeVar("T")
Work: TypeAlias = Callable[[Engine, Recording, TextIO, bool], T]
"""Takes the engine, a recording, where to write, and whether it is the first. It must pickle."""

_MOST_JOBS = 8
_WORTH_SECONDS = 1.5
_own: tuple[Sources, Callable[..., Any]]


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument(
        "--jobs",
        type=positive(int),
        default=min(cores or 1, _MOST_JOBS),
        metavar="N",
        help=f"recordings to label at once (default: one a core, up to {_MOST_JOBS})",
    )


def each(args: argparse.Namespace, sources: Sources, work: Work[T], out: TextIO) -> Iterator[T]:
    """Yield what `work` returns for each recording, after what it has written."""
    engine = _engine(args)
    for done, recording in enumerate(sources):
        began = time.monotonic()
        yield work(engine, recording, out, not done)
        left = len(sources.waiting)
        worth = (time.monotonic() - began) * left > _WORTH_SECONDS and engine.device == "cpu"
        if worth and min(args.jobs, left) > 1:
            yield from _in_processes(args, sources, work, out)
            return


def _engine(args: argparse.Namespace) -> Engine:
    return load_engine(model_from(args), args.device, args.false_alarms)


def _in_processes(
    args: argparse.Namespace, sources: Sources, work: Work[T], out: TextIO
) -> Iterator[T]:
    names = sources.waiting
    # A fork would share open zips, and the locks of the libraries' threads.
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        pool = ProcessPoolExecutor(args.jobs, context, _begin, (args, work))
        paths = [Path(folder, str(number)) for number in range(len(names))]
        try:
            for path, result in zip(paths, pool.map(_work, names, paths), strict=True):
                if isinstance(result, UNUSABLE):
                    sources.leave_out(result)
                    continue
                with path.open(encoding="utf-8", newline="") as written:
                    shutil.copyfileobj(written, out)
                out.flush()
                path.unlink()
                yield result
        except BrokenExecutor:
            raise UserError("a process has died, perhaps for memory: try --jobs 1") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _begin(args: argparse.Namespace, work: Work[Any]) -> None:
    global _own
    set_up(alone=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _own = Sources(args, task_from(args)), partial(work, _engine(args))


def _work(name: str, path: Path) -> Any:
    """Return the work's result, or why the recording cannot be used."""
    sources, work = _own
    try:
        recording = sources.open(name)
    except UNUSABLE as error:
        return error
    with path.open("w", encoding="utf-8", newline="") as out:
        return work(recording, out, False)
