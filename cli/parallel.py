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
from physiostream.cli.source_options import Sources, model_from, task_from
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.replay.recording import Recording

T = TypeVar("T")
Work: TypeAlias = Callable[[Engine, Recording, TextIO, bool], T]
"""Takes the engine, a recording, where to write, and whether it is the first. It must pickle."""

_MOST_JOBS = 8
_WORTH_SECONDS = 1.5
_own: tuple[Sources, dict[str, Recording], Callable[..., Any]]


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
        rest = (time.monotonic() - began) * len(sources.waiting)
        worth = rest > _WORTH_SECONDS and engine.device == "cpu"
        if worth and min(args.jobs, len(sources.waiting)) > 1:
            yield from _in_processes(args, sources, work, out)


def _engine(args: argparse.Namespace) -> Engine:
    return load_engine(model_from(args), args.device, args.false_alarms)


def _in_processes(
    args: argparse.Namespace, sources: Sources, work: Work[T], out: TextIO
) -> Iterator[T]:
    names, sources.waiting = list(sources.waiting), {}
    # A fork would share open zips, and the locks of the libraries' threads.
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        pool = ProcessPoolExecutor(args.jobs, context, _begin, (args, work))
        paths = [Path(folder, str(number)) for number in range(len(names))]
        try:
            for path, results in zip(paths, pool.map(_work, names, paths), strict=True):
                with path.open(encoding="utf-8", newline="") as written:
                    shutil.copyfileobj(written, out)
                out.flush()
                path.unlink()
                sources.failed += not results
                yield from results
        except BrokenExecutor:
            raise UserError("a process has died, perhaps for memory: try --jobs 1") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _begin(args: argparse.Namespace, work: Work[Any]) -> None:
    global _own
    set_up(alone=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sources = Sources(args, task_from(args))
    _own = sources, sources.waiting, partial(work, _engine(args))


def _work(name: str, path: Path) -> list[Any]:
    sources, recordings, work = _own
    if name not in recordings:
        raise UserError(f"{name} was moved while its folder was being read")
    sources.waiting = {name: recordings.pop(name)}
    with path.open("w", encoding="utf-8", newline="") as out:
        return [work(recording, out, False) for recording in sources]
