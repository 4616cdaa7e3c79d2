"""CPU time and memory of labelling files, on simulated signal: `python benchmarks/files.py`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import edfio
import numpy as np
import polars as pl

from physiostream.api import classify
from physiostream.model.manifest import load_task
from physiostream.model.task import Floats
from physiostream.replay.simulator import simulate

# The peak of a process started afresh. getrusage would report this script's own, inherited.
_MEASURED = """
import sys, time
from physiostream.cli.main import main
assert main(sys.argv[1:]) == 0
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), int(peak.split()[1]) / 1024, file=sys.stderr)
"""


def simulated(name: str, seconds: int) -> Floats:
    task = load_task(name)
    return np.hstack([chunk.samples for chunk in simulate(task).between(0, seconds).chunks(task)])


def write_edf(path: Path, hours: int, channels: int, rate: int) -> Path:
    """Write one hour, and repeat its records."""
    hour = simulated("sleep", 3600)[0]
    hour = np.interp(np.arange(3600 * rate) * 100 / rate, np.arange(len(hour)), hour)
    labels = ["EEG C4-M1", *(f"EEG X{number}" for number in range(1, channels))]
    signals = [edfio.EdfSignal(hour, rate, label=name, physical_dimension="uV") for name in labels]
    notes = [edfio.EdfAnnotation(60, None, "Lights off")]
    data, size = edfio.Edf(signals, annotations=notes).to_bytes(), 256 * (channels + 2)
    with path.open("wb") as out:
        out.write(data[:236] + b"%-8d" % (3600 * hours) + data[244:size])
        out.writelines([memoryview(data)[size:]] * hours)
    return path


def write_csv(path: Path, hours: int) -> Path:
    x, y, z = np.tile(simulated("activity", 3600), hours)
    stamps = pl.Series(1_767_225_600_000 + 20 * np.arange(len(x))).cast(pl.Datetime("ms"))
    pl.DataFrame({"time": stamps, "x": x, "y": y, "z": z}).write_csv(path, float_precision=5)
    return path


def measure(title: str, path: Path, task: str) -> None:
    costs = []
    for _ in range(3):
        began = time.process_time()
        windows = len(classify(path, task))
        costs.append(time.process_time() - began)
    line = [
        sys.executable,
        "-P",
        "-c",
        _MEASURED,
        "classify",
        path,
        "--task",
        task,
        "-o",
        os.devnull,
    ]
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=True)
    seconds, peak = map(float, done.stderr.split()[-2:])
    size = path.stat().st_size / 1e6
    print(
        f"| {title} | {size:,.0f} | {windows:,} | {min(costs):.2f} | {seconds:.1f} | {peak:.0f} |",
        flush=True,
    )
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the 4 GB file")
    quick = parser.parse_args().quick
    print("| File | MB | Windows | `api.classify`, CPU s | Command, CPU s | Command, peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for hours, channels, rate in ((8, 1, 100), (8, 32, 256), (72, 32, 256))[: 3 - quick]:
            path = write_edf(Path(folder, "night.edf"), hours, channels, rate)
            measure(f"EDF+, {hours} h, {channels} x {rate} Hz, sleep", path, "sleep")
        for hours in (1, 24):
            path = write_csv(Path(folder, "day.csv"), hours)
            measure(f"CSV, {hours} h, 50 Hz with dates, activity", path, "activity")


if __name__ == "__main__":
    main()
