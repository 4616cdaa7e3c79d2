"""Without a worker: a night beside YASA, what sharing overlaps saves, and how commands start."""

import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import edfio
import numpy as np
from table import Row, row

from physiostream.cli.main import main
from physiostream.stream.core import BATCH, Core
from physiostream.stream.kafka.settings import NO_SECURITY, Kafka
from physiostream.stream.signals import overlap
from support.processes import run
from support.signals import chunks, engine, simulated


def median_seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    """The median of five runs, after one to warm up."""
    times = []
    for _ in range(6):
        began = clock()
        work()
        times.append(clock() - began)
    return float(np.median(times[1:]))


def write_night(path: Path, hours: float) -> Path:
    samples = simulated("sleep", hours * 3600, seed=7)[0].astype(float)
    signal = edfio.EdfSignal(samples, 100, label="EEG Fpz-Cz", physical_dimension="uV")
    edfio.Edf([signal]).write(path)
    return path


def stage_by_yasa(path: Path) -> None:
    import mne
    import yasa

    with warnings.catch_warnings(action="ignore"):
        raw = mne.io.read_raw_edf(path, preload=True, verbose="error")
        yasa.SleepStaging(raw, eeg_name="EEG Fpz-Cz").predict()


def night(*_: object) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "nights")).mkdir()
        path = write_night(folder / "simulated.edf", 8)

        def ours() -> None:
            with redirect_stdout(StringIO()) as out:
                main(["classify", str(path), "--task", "sleep", "--format", "jsonl"])
            assert out.getvalue().count("\n") == 960

        theirs = partial(stage_by_yasa, path)
        mine, peer = (median_seconds(work, time.process_time) for work in (ours, theirs))
        yield row("classify an 8-hour night, in process", "CPU-s", mine, "YASA", peer, 10)

        for number in range(99):
            shutil.copy(path, folder / f"copy-{number}.edf")
        began = time.perf_counter()
        run("classify", folder, "--task", "sleep", "--jobs", 2, "-o", Path(name, "labels"))
        ended = time.perf_counter()
        # LightGBM's threads would otherwise fight over the two cores.
        with patch.dict(os.environ, OMP_NUM_THREADS="1"), get_context("spawn").Pool(2) as pool:
            pool.map(stage_by_yasa, folder.iterdir(), 1)
        peer = time.perf_counter() - ended
        yield row("a folder of 100 nights, on two cores", "s", ended - began, "YASA", peer, 10)


def overlaps(*_: object) -> Iterator[Row]:
    """Two `Core`s take turns at a hop of 512 streams. One of them resamples each window whole."""
    for task, channels in (("sleep-fast", 1), ("seizure", 19)):
        spec = engine(task).task
        for rate in (128, 256, 500):
            signal = simulated(task.removesuffix("-fast"), 70, rate=rate)
            signal = signal[np.arange(channels) % len(signal)]
            cores = {least: Core([engine(task)]) for least in (overlap._LEAST_WORK, np.inf)}
            hops = chunks(task, signal, round(spec.hop_seconds * rate), rate=rate)
            times = []
            for hop in hops[: spec.window // spec.hop + 20]:
                for least, core in cores.items():
                    with patch.object(overlap, "_LEAST_WORK", least):
                        began = time.process_time()
                        for first in (0, BATCH):
                            cuts = (core.cut(hop, str(first + n)) for n in range(BATCH))
                            core.classifier.label([job for jobs in cuts for job in jobs])
                        times.append(1e6 * (time.process_time() - began) / (2 * BATCH))
            ours, whole = np.median(np.reshape(times, (-1, 2))[-18:], 0)
            yield row(f"{task}, {channels} at {rate} Hz", "CPU-us", ours, "unshared", whole)


def start_up(broker: str, _: float) -> Iterator[Row]:
    """Whole runs of each command, with next to nothing to do."""
    kafka = Kafka(broker, "start.", NO_SECURITY)
    with tempfile.TemporaryDirectory() as folder:
        path = write_night(Path(folder, "simulated.edf"), 1 / 60)
        commands = {
            "--help": lambda: run("--help"),
            "labels": lambda: run("labels", "--idle-exit", 0.001, kafka=kafka),
            "replay": lambda: run("replay", path, "--task", "sleep", "--speed", "max", kafka=kafka),
        }
        for name, work in commands.items():
            seconds = median_seconds(work, time.perf_counter)
            yield row(f"start and finish `{name}`", "s", seconds, target="< 0.5")
